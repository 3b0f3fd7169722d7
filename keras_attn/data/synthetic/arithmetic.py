"""Sums in words, as a task for a language model."""

import random

from keras_attn.data.readers.parallel import Pairs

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
