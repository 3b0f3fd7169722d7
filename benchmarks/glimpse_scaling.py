"""The time to classify an image as it grows: glimpses, beside a convolutional network.

    python benchmarks/glimpse_scaling.py

Both are untrained, and their images are already on the device, so copying them is not timed.
"""

import time
from statistics import median

from keras_attn_recipes import program

import keras
import numpy as np
from glimpse_baselines import convolutional

import keras_attn as ka

SIDES, BATCH = (60, 120, 240), 256


def microseconds(model: keras.Model, side: int) -> float:
    images = keras.ops.convert_to_tensor(
        np.random.default_rng(0).random((BATCH, side, side, 1), "f4")
    )
    model(images[:1])
    run, times = ka.backend.compile_inference(model, model), []
    for _ in range(21):
        began = time.perf_counter()
        keras.ops.convert_to_numpy(run(images))
        times.append(time.perf_counter() - began)
    return 1e6 * median(times) / BATCH


def main() -> None:
    program.keep_freed_memory()
    print("| side | 6 glimpses, µs an image | convolutional, µs an image |")
    print("| --- | --- | --- |")
    for side in SIDES:
        models = ka.RecurrentAttentionModel(10, 6, 12, 3), convolutional(side)
        print(f"| {side} |", *(f"{microseconds(model, side):.0f} |" for model in models))


if __name__ == "__main__":
    main()
