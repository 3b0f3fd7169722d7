"""What every model of the package shares."""

from typing import Any

import keras

from keras_attn.seeds import random_states


class Model(keras.Model):
    """A Keras model that also saves its random state, so that resumed training is exact."""

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        for index, state in enumerate(random_states(self)):
            store[f"random_state_{index}"] = keras.ops.convert_to_numpy(state).astype("int64")

    def load_own_variables(self, store: Any) -> None:
        saved = list(store.keys())
        super().load_own_variables({key: store[key] for key in saved if key.isdigit()})
        for index, state in enumerate(random_states(self)):
            if (key := f"random_state_{index}") in saved:
                state.assign(store[key][...].astype(state.dtype))  # its dtype is the backend's
