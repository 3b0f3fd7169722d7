"""Runs the model with onnxruntime."""

import numpy as np
import onnxruntime
from description import FOLDER

SESSION = onnxruntime.InferenceSession(FOLDER / "model.onnx")


def run(*inputs: np.ndarray) -> np.ndarray:
    """Return the first output, for inputs in the model's order."""
    names = [x.name for x in SESSION.get_inputs()]
    return SESSION.run(None, dict(zip(names, inputs, strict=True)))[0]
