"""Train a language model on 64 tokens with each kind of position, and score it on 256."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
import tyro

import keras_attn as ka

TRAINED, SCORED = 64, 256


def main(train: Path, test: Path, steps: int = 1200) -> None:
    """Print a table of perplexities by character.

    Args:
        train: A text file, whose lines are joined.
        test: Another.
        steps: Batches of 32 pieces of text.
    """
    texts = [" ".join(ka.data.read_lines(path)) for path in (train, test)]
    tokenizer = ka.Tokenizer.from_texts(texts[:1], "char")
    training, scoring = (np.array(tokenizer.encode(text), "int32") for text in texts)
    starts = np.random.default_rng(0).integers(len(training) - TRAINED, size=32 * steps)
    pieces = training[starts[:, None] + np.arange(TRAINED + 1)]
    count = (len(scoring) - 1) // SCORED * SCORED  # so that both lengths predict the same tokens
    print(f"| Position | At {TRAINED} | At {SCORED} |\n| --- | --- | --- |")
    for position in (None, "sinusoidal", *ka.available("position")):
        keras.utils.set_random_seed(0)
        options: dict[str, Any] = {
            "architecture": "transformer",
            "num_layers": 2,
            "position": position,
        }
        model = ka.LanguageModel(tokenizer, 64, **options)
        model.compile(
            keras.optimizers.Adam(ka.schedules.Trapezoid(0.01, steps, steps // 20, steps // 2))
        )
        model.fit(pieces[:, :-1], pieces[:, 1:], 32, verbose=0)
        scores = []
        for length in (TRAINED, SCORED):
            x, y = (scoring[first : first + count].reshape(-1, length) for first in (0, 1))
            scores.append(model.evaluate(x, y, verbose=0, return_dict=True)["perplexity"])
        print(f"| {position or 'none'} | {scores[0]:.2f} | {scores[1]:.2f} |", flush=True)


if __name__ == "__main__":
    tyro.cli(main)
