"""The copy and associative recall tasks of Graves et al. (2014)."""

from typing import NamedTuple

import keras
import numpy as np

from keras_attn.errors import InputError, check_choice, check_positive

_ITEM = 3  # vectors in an item to recall


class Episodes(NamedTuple):
    """Sequences in the form that `fit` takes, padded with zeros at the end.

    Attributes:
        inputs: (n, T, bits + marks). The last channels mark where a part begins.
        targets: (n, T, bits).
        asked: (n, T): 1 at the steps of the answer, where the input is blank.
    """

    inputs: np.ndarray
    targets: np.ndarray
    asked: np.ndarray

    def bit_error(self, logits: np.ndarray) -> float:
        """Give the share of the answers' bits that (n, T, bits) logits get wrong."""
        return float(((logits > 0) != self.targets)[self.asked > 0].mean())


def generate_episodes(
    task: str, count: int, longest: int, shortest: int | None = None, seed: object = 0
) -> Episodes:
    """Draw problems of every length from `shortest`, by default the least, to `longest`.

    `"copy"` shows so many vectors of 8 bits and a mark, and asks for the vectors. `"recall"` shows
    so many items, each a mark and 3 vectors of 6 bits. It shows one of them again between two
    other marks, and asks for the item that followed it.
    """
    check_choice("task", task, ("copy", "recall"))
    check_positive(count=count, longest=longest, shortest=shortest)
    draw, least = (_copy, 1) if task == "copy" else (_recall, 2)
    if not least <= (shortest := shortest or min(least, longest)) <= longest:
        raise InputError(f"The {task} task needs a length of {max(least, shortest)} or more.")
    generator = np.random.default_rng(seed)  # type: ignore[arg-type]
    shown, answer = draw(longest, generator)
    steps = len(shown) + len(answer)
    shapes = (steps, shown.shape[1]), (steps, answer.shape[1]), (steps,)
    episodes = Episodes(*(np.zeros((count, *shape), "float32") for shape in shapes))
    for row, length in enumerate(generator.integers(shortest, longest + 1, count)):
        shown, answer = draw(length, generator)
        answering = slice(len(shown), len(shown) + len(answer))
        episodes.inputs[row, : len(shown)] = shown
        episodes.targets[row, answering], episodes.asked[row, answering] = answer, 1
    return episodes


def _copy(length: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    vectors = generator.integers(2, size=(length, 8))
    shown = np.zeros((length + 1, 9))
    shown[:-1, :-1], shown[-1, -1] = vectors, 1
    return shown, vectors


def _recall(length: int, generator: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    items, asked = generator.integers(2, size=(length, _ITEM, 6)), generator.integers(length - 1)
    shown = np.zeros((length + 2, 1 + _ITEM, 8))
    shown[:length, 1:, :6], shown[length, 1:, :6] = items, items[asked]
    shown[:length, 0, 6] = shown[length:, 0, 7] = 1
    return shown.reshape(-1, 8)[:-_ITEM], items[asked + 1]


class EpisodeBatches(keras.utils.PyDataset):
    """Fresh `Episodes` for each step of `fit`. `epoch` is as in `PairBatches`."""

    def __init__(
        self, task: str, longest: int, batch_size: int = 32, steps: int = 500, seed: int = 0
    ) -> None:
        super().__init__()
        check_positive(batch_size=batch_size, steps=steps)
        self.task, self.longest, self.batch_size = task, longest, batch_size
        self.steps, self.seed, self.epoch = steps, seed, 0

    def on_epoch_end(self) -> None:
        self.epoch += 1

    def __len__(self) -> int:
        return self.steps

    def __getitem__(self, index: int) -> tuple[np.ndarray, ...]:
        seed = [self.seed, self.epoch, index, 1]
        return (*generate_episodes(self.task, self.batch_size, self.longest, seed=seed),)
