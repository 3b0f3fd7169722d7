"""Keeping TensorFlow off the GPU where it only reads data for another backend."""

from contextlib import suppress

import keras


def hide_gpus_from_tensorflow() -> None:
    """TensorFlow would take nearly all of a card's memory at its first operation."""
    if keras.backend.backend() == "tensorflow":
        return
    import tensorflow as tf

    with suppress(RuntimeError):  # the program has already started TensorFlow on its own terms
        tf.config.set_visible_devices([], "GPU")
