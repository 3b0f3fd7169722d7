"""The time to classify an image as it grows: 6 glimpses, beside a convolutional network.

Both are untrained, and their images are already on the device, so copying them is not timed.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from harness import Figure, Setup, apart, compare, in_turns

SIDES, BATCH = (60, 240), 256


def microseconds() -> list[list[float]]:
    from glimpse_baselines import convolutional
    from keras import ops

    import keras_attn as ka

    def prediction(model: Any, side: int) -> Callable[[], Any]:
        images = ops.convert_to_tensor(
            np.random.default_rng(0).random((BATCH, side, side, 1), "f4")
        )
        model(images[:1])
        run = ka.backend.compile_inference(model, model)
        return lambda: ops.convert_to_numpy(run(images))

    found = []
    for side in SIDES:
        models = ka.RecurrentAttentionModel(10, 6, 12, 3), convolutional(side)
        times = in_turns(*(prediction(model, side) for model in models), budget=1)
        found.append([1e6 * time / BATCH for time in times])
    return found


def scaling(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        for side, (ours, theirs) in zip(SIDES, apart(backend, microseconds), strict=True):
            case = f"6 glimpses of {side}x{side}, µs an image"
            yield compare(case, "a small convolutional network", backend, ours, theirs)
