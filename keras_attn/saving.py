"""Loading saved models with clear errors, and preparing models for export."""

import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import keras

from keras_attn._core.types import Config, FilePath
from keras_attn.backend import keras_internals
from keras_attn.errors import InputError

__all__ = ["as_float32", "load_model"]


def load_model(path: FilePath, compile: bool = True) -> Any:
    """Load a model with `keras.saving.load_model` in safe mode.

    Args:
        path: A `.keras` file.
        compile: Whether to compile the model as it was saved.

    Returns:
        The model.

    Raises:
        InputError: If the file is missing, damaged or of another kind, needs a plugin that is not
            installed, or cannot be loaded for any other reason.
    """
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file. Give a saved model, such as a run's model.keras.")
    check_whole(path)
    try:
        return keras.saving.load_model(path, compile=compile, safe_mode=True)
    except MemoryError:
        raise
    except Exception as error:  # Keras wraps the cause in a dump of the whole config
        raise InputError(f"{path} cannot be loaded: {_reason(error)}") from error


def check_whole(path: FilePath) -> None:
    """Raise `InputError` unless the file is a `.keras` archive with correct checksums."""
    try:
        with zipfile.ZipFile(path) as archive:
            is_whole = archive.testzip() is None and "model.weights.h5" in archive.namelist()
    except PermissionError as error:
        raise InputError(f"{path} cannot be loaded: {error.strerror}.") from error
    except Exception:  # damage shows as any error of zipfile's or zlib's
        is_whole = False
    if not is_whole:
        raise InputError(
            f"{path} cannot be loaded: it is not a whole .keras file. "
            "It was cut off or damaged, or is of another kind."
        )
    if Path(path).suffix != ".keras":
        raise InputError(f"{path} cannot be loaded: Keras needs its name to end in .keras.")


def as_float32(model: keras.Model) -> Any:
    """Convert a mixed-precision model to one that computes in float32.

    Export this copy to ONNX, whose runtime lacks most operations in 16 bits. The package's own
    models do so by themselves.

    Args:
        model: The model, which is left unchanged.

    Returns:
        An uncompiled copy with the same weights.
    """
    config = {**keras.saving.serialize_keras_object(model), "compile_config": None}
    policy = keras.config.dtype_policy()
    keras.config.set_dtype_policy("float32")
    try:
        copy = rebuild(model, _without_mixed_policies(config))
    finally:
        keras.config.set_dtype_policy(policy)
    with tempfile.TemporaryDirectory() as folder:  # a file also holds how layers are quantized
        model.save_weights(path := Path(folder, "model.weights.h5"))
        copy.load_weights(path)
    return copy


def is_mixed(model: keras.Model) -> bool:
    layers = (model, *keras_internals.sublayers(model))
    return any("mixed" in layer.dtype_policy.name for layer in layers)


def rebuild(model: keras.Model, config: Config) -> Any:
    """Make a model from a changed copy of its config, even if it has a user's own layers."""
    unregistered = {
        type(layer).__name__: type(layer)
        for layer in (model, *keras_internals.sublayers(model))
        if type(layer).__module__.partition(".")[0] not in ("keras", "keras_attn", "keras_hub")
    }
    return keras.saving.deserialize_keras_object(config, unregistered, safe_mode=False)


def _without_mixed_policies(config: Any, key: str = "") -> Any:
    if isinstance(config, dict):
        return {name: _without_mixed_policies(value, name) for name, value in config.items()}
    if isinstance(config, list | tuple):
        return type(config)(map(_without_mixed_policies, config))
    is_policy = key in ("dtype", "name", "source_name")
    return "float32" if is_policy and config in ("mixed_bfloat16", "mixed_float16") else config


def portable(config: Any) -> Any:
    """Replace a backend's private optimizer classes in a config by Keras' public ones."""
    if not isinstance(config, dict):
        return config
    config = {name: portable(value) for name, value in config.items()}
    if re.fullmatch(r"keras\.src\.backend\.\w+\.optimizers\.\w+", str(config.get("module"))):
        config |= {"module": "keras.optimizers", "registered_name": None}
    return config


def _reason(error: BaseException) -> str:
    while error.__context__ is not None and not isinstance(error, InputError):
        error = error.__context__
    if missing := re.search(r"Could not locate (?:class|function) ('\w+')", str(error)):
        return f"it needs {missing[1]}, which no installed plugin registers."
    if "safe_mode" in str(error):
        return "it holds Python code, which safe mode does not run."
    return str(error).strip().partition("\n")[0][:300]
