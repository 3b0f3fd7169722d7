"""A saved language model against a 5-gram model with the same tokens and vocabulary.

The 5-gram model is interpolated, modified Kneser-Ney (Chen and Goodman 1998).
"""

import math
from collections import Counter, defaultdict
from pathlib import Path

import keras
import tyro

import keras_attn as ka

Gram = tuple[int, ...]
START, END = ka.Tokenizer.start_id, ka.Tokenizer.end_id


def grams(ids: list[int], order: int) -> list[Gram]:
    """Give each token of a text with those before it, as far back as the start token."""
    padded = (START, *ids, END)
    return [padded[max(0, end - order) : end] for end in range(2, len(padded) + 1)]


class KneserNey:
    def __init__(self, texts: list[list[int]], size: int, order: int) -> None:
        self.size = size
        self.counts = Counter(gram for ids in texts for gram in grams(ids, order))
        for length in range(order, 1, -1):  # a shorter gram counts the words that it follows
            self.counts.update([gram[1:] for gram in self.counts if len(gram) == length])
        self.discounts = {}
        for length in range(1, order + 1):
            n = Counter(count for gram, count in self.counts.items() if len(gram) == length)
            y = n[1] / (n[1] + 2 * n[2])
            self.discounts[length] = [0, *(k - (k + 1) * y * n[k + 1] / n[k] for k in (1, 2, 3))]
        self.totals: dict[Gram, float] = defaultdict(float)
        self.spare: dict[Gram, float] = defaultdict(float)
        for gram, count in self.counts.items():
            self.totals[gram[:-1]] += count
            self.spare[gram[:-1]] += self.discount(gram)

    def discount(self, gram: Gram) -> float:
        return self.discounts[len(gram)][min(self.counts[gram], 3)]

    def probability(self, gram: Gram) -> float:
        if not gram:
            return 1 / self.size
        lower, context = self.probability(gram[1:]), gram[:-1]
        if context not in self.totals:
            return lower
        kept = self.counts[gram] - self.discount(gram)
        return (kept + self.spare[context] * lower) / self.totals[context]


def main(model: Path, data: Path, test: Path, order: int = 5) -> None:
    """Give both perplexities. Each counts unknown and end tokens.

    Args:
        model: From the `language-model` recipe.
        data: What it was trained on.
        test: The texts to score.
        order: Of the n-grams.
    """
    ours = keras.saving.load_model(model)
    encode, texts = ours.tokenizer.encode, ka.data.read_corpus(test)
    words = [ka.Tokenizer.unknown_id, *range(END, len(ours.tokenizer))]
    peer = KneserNey([*map(encode, ka.data.read_corpus(data))], len(words), order)
    scored = [gram for text in texts for gram in grams(encode(text), order)]
    for gram in scored[:20]:
        assert math.isclose(sum(peer.probability((*gram[:-1], word)) for word in words), 1)
    entropy = -sum(math.log(peer.probability(gram)) for gram in scored) / len(scored)
    print(f"{len(scored):,} tokens, and a vocabulary of {len(words):,}")
    print(f"Kneser-Ney {math.exp(entropy):.2f}, keras-attn {ours.perplexity(texts):.2f}")


if __name__ == "__main__":
    tyro.cli(main)
