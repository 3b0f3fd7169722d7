"""Generated tasks that need no download: dates to translate, reviews to label, and sums."""

import datetime
import random

from keras_attn.data.readers.parallel import Pairs

_FORMS = (
    "{day} {month} {year}",
    "{month} {day}, {year}",
    "{day} {month:.3} {year}",
    "{month:.3} {day} {year}",
    "{day:02}.{number:02}.{year}",
)
_MONTHS = "January February March April May June July August September October November December"


def generate_dates(count: int, seed: int = 0) -> Pairs:
    """Generate distinct dates to translate, such as `May 3, 1979` into `1979-05-03`.

    Args:
        count: The number of dates. They are drawn from the years 1900 to 2099.
        seed: The seed for every random draw.

    Returns:
        The list of dates as people write them, and the list of their ISO forms.
    """
    generator = random.Random(seed)
    days = range(datetime.date(1900, 1, 1).toordinal(), datetime.date(2100, 1, 1).toordinal())
    dates = [datetime.date.fromordinal(day) for day in generator.sample(days, count)]
    written = [
        generator.choice(_FORMS).format(
            day=date.day, month=_MONTHS.split()[date.month - 1], number=date.month, year=date.year
        )
        for date in dates
    ]
    return written, [date.isoformat() for date in dates]


_PRAISE = "fine great moving clever lovely gripping funny superb"
_BLAME = "dull poor tedious clumsy awful flat bland weak"
# Some words are both nouns and verbs, so that only the context decides their tag.
_WORDS = {
    "DET": "the this its that",
    "NOUN": "film plot cast score ending look sound feel script dialogue",
    "VERB": "look sound feel seem appear",
    "AUX": "can may will does",
    "ADV": "rather quite really very often",
    "ADP": "in of for with",
    "PART": "not",
    "PUNCT": ".",
}


def generate_reviews(
    count: int, seed: int = 0
) -> tuple[list[list[str]], list[list[str]], list[str]]:
    """Generate short film reviews, with parts of speech and a sentiment.

    Args:
        count: The number of sentences.
        seed: The seed for every random draw.

    Returns:
        The words of each sentence, the tags of each sentence, and each sentence's label, which is
            `"positive"` or `"negative"`.
    """
    generator = random.Random(seed)
    sentences, tags, labels = [], [], []
    for _ in range(count):
        praises, denies, has_place, has_degree = (generator.random() < 0.5 for _ in range(4))
        form = ["DET", "NOUN", "ADP", "DET", "NOUN"] if has_place else ["DET", "NOUN"]
        form += ["AUX", "PART", "VERB"] if denies else ["AUX", "VERB"]
        form += ["ADV", "ADJ", "PUNCT"] if has_degree else ["ADJ", "PUNCT"]
        words = {**_WORDS, "ADJ": _PRAISE if praises else _BLAME}
        sentences.append([generator.choice(words[tag].split()) for tag in form])
        tags.append(form)
        labels.append("positive" if praises != denies else "negative")
    return sentences, tags, labels


_UNITS = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
fifteen sixteen seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"


def in_words(number: int) -> str:
    """Spell a number from 0 to 999, such as `one hundred twenty one`."""
    if number < 20:
        return _UNITS.split()[number]
    if number < 100:
        head, rest = _TENS.split()[number // 10 - 2], number % 10
    else:
        head, rest = f"{in_words(number // 100)} hundred", number % 100
    return f"{head} {in_words(rest)}" if rest else head


def generate_arithmetic(seed: int = 0) -> tuple[Pairs, Pairs, Pairs]:
    """Generate questions such as `two times three equals`, with their answers in words.

    They are all sums of two numbers below 100, all their differences that are not negative, and all
    their products in which one factor is below 10. A twentieth of the pairs of numbers is for
    validation and a tenth for the test, in both orders and with every operator.

    Args:
        seed: The seed for the split.

    Returns:
        The training, validation and test sets, each as `(questions, answers)`.
    """
    pairs = [(large, small) for large in range(100) for small in range(large + 1)]
    random.Random(seed).shuffle(pairs)
    test, validation = len(pairs) // 10, len(pairs) * 3 // 20
    return _problems(pairs[validation:]), _problems(pairs[test:validation]), _problems(pairs[:test])


def _problems(pairs: list[tuple[int, int]]) -> Pairs:
    answers = {}
    for large, small in pairs:
        answers[large, "minus", small] = large - small
        answers[large, "plus", small] = answers[small, "plus", large] = large + small
        if small < 10:
            answers[large, "times", small] = answers[small, "times", large] = large * small
    questions = [f"{in_words(a)} {operator} {in_words(b)} equals" for a, operator, b in answers]
    return questions, [*map(in_words, answers.values())]
