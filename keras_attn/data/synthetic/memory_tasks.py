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
        asked: (n, T). It is 1 at the steps of the answer, where the input is all zeros.
    """

    inputs: np.ndarray
    targets: np.ndarray
    asked: np.ndarray

    def bit_error(self, logits: np.ndarray) -> float:
        """Compute the bit error rate over the steps of the answers.

        Args:
            logits: The model's outputs, (n, T, bits).

        Returns:
            The fraction of the answers' bits that are wrong.
        """
        return float(((logits > 0) != self.targets)[self.asked > 0].mean())


def generate_episodes(
    task: str, count: int, longest: int, shortest: int | None = None, seed: object = 0
) -> Episodes:
    """Generate problems of a memory task, with lengths drawn uniformly.

    `"copy"` shows `length` vectors of 8 bits and a delimiter, and asks for the vectors. `"recall"`
    shows `length` items, each a delimiter and 3 vectors of 6 bits. It shows one of them again
    between two other delimiters, and asks for the item that followed it.

    Args:
        task: `"copy"` or `"recall"`.
        count: The number of problems.
        longest: The greatest length.
        shortest: The smallest length. By default it is 1 for copy and 2 for recall.
        seed: Anything that `numpy.random.default_rng` takes.

    Returns:
        The inputs, the targets and the mask of the answers, each (count, T, ...).

    Raises:
        InputError: If `task` is unknown, a number is not positive, or the lengths do not suit it.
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
    """A data set for `fit` that generates fresh `Episodes` for every batch.

    Args:
        task: `"copy"` or `"recall"`.
        longest: The greatest length of a problem.
        batch_size: The number of problems in a batch.
        steps: The number of batches in an epoch.
        seed: With `epoch`, it fixes the problems.

    Attributes:
        epoch: The number of the next epoch, from 0. Set it to resume a run.

    Raises:
        InputError: If `batch_size` or `steps` is not a positive integer.
    """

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
