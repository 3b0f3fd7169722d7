"""Runs the SavedModel with TensorFlow. TensorFlow Serving has the same signatures."""

import numpy as np
import tensorflow as tf
from description import FOLDER

MODEL = tf.saved_model.load(str(FOLDER))
END = 3


def run(*inputs: np.ndarray) -> np.ndarray:
    """Return the first output, for inputs in the model's order."""
    return next(iter(MODEL.serve(*inputs).values())).numpy()


def search(inputs: np.ndarray, limits: list[int], temperature: float = 0) -> list[list[int]]:
    """Return each row's best tokens. The search and its limits are inside the model."""
    seed = np.random.default_rng().integers(2**30, dtype="int32")
    found = MODEL.sample(inputs, float(temperature), seed) if temperature else MODEL.serve(inputs)
    return [row[: row.index(END)] for row in found["tokens"].numpy().tolist()]
