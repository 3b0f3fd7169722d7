"""A generated task to classify and to tag, which needs no download."""

import random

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
