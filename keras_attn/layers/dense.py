"""The `Dense` layer that the package's layers and models make for themselves."""

import json
from typing import Any

import keras
import numpy as np

_KEY = "quantization"


class Dense(keras.layers.Dense):
    """Keras' `Dense`, which stores with its weights how it was quantized.

    Keras keeps that in a layer's config. These layers have none of their own in a saved file,
    because their owner makes them anew. The class keeps Keras' name, which is in weights' paths.
    """

    def quantize(self, mode: Any = None, type_check: bool = True, **kwargs: Any) -> None:
        super().quantize(mode, type_check=False, **kwargs)  # which refuses any subclass

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        if self.quantization_mode:
            config = keras.saving.serialize_keras_object(getattr(self, "quantization_config", None))
            saved = json.dumps({"mode": self.quantization_mode, "config": config})
            store[_KEY] = np.frombuffer(saved.encode(), "uint8")

    def load_own_variables(self, store: Any) -> None:
        keys = list(store.keys())
        if _KEY in keys and not self.quantization_mode:
            saved = json.loads(store[_KEY][...].tobytes())
            config = keras.saving.deserialize_keras_object(saved["config"])
            self.quantize(saved["mode"], **({"config": config} if config else {}))
        super().load_own_variables({key: store[key] for key in keys if key != _KEY})
