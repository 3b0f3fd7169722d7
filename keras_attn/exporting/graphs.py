"""The functions of tensors that an export holds, and writing them as a SavedModel or as ONNX."""

import warnings
from pathlib import Path
from typing import Any

import keras
from keras import ops

from keras_attn import backend
from keras_attn._core.types import Config, Tensor
from keras_attn.errors import InputError, import_extra
from keras_attn.exporting.endpoint import Endpoint
from keras_attn.exporting.search import cached_steps, whole_searches
from keras_attn.models.base import Model, input_spec
from keras_attn.models.forecasting.forecaster import Forecaster
from keras_attn.models.generative.sampler import join
from keras_attn.models.glimpse import RecurrentAttentionModel
from keras_attn.models.som.base import PrototypeModel
from keras_attn.models.text.tagger import Tagger
from keras_attn.models.text.text_classifier import TextClassifier
from keras_attn.saving import as_float32, is_mixed


def write(model: keras.Model, folder: Path, format: str, search: Config) -> None:
    """Write the model's graphs. A model that generates text has the settings of its `search`."""
    # Both runtimes lack most operations in 16 bits on a CPU.
    model = as_float32(model) if is_mixed(model) else model
    with backend.without_cudnn():
        if format == "onnx":
            endpoints = cached_steps(model) if search else {"model": _prediction(model)}
            for name, own in endpoints.items():
                _write_onnx(own, folder / f"{name}.onnx")
            return
        endpoints = whole_searches(model, **search) if search else {"serve": _prediction(model)}
        archive = keras.export.ExportArchive()
        archive.track(model)
        for name, own in endpoints.items():
            archive.add_endpoint(name, own.function, own.specs)
        archive.write_out(str(folder), verbose=False)


def _write_onnx(endpoint: Endpoint, file: Path) -> None:
    runtime = import_extra("onnxruntime", "onnx", "Exporting to ONNX")
    backend.prepare_onnx()
    with warnings.catch_warnings():  # Keras looks for `np.object`, on the converter's behalf
        warnings.filterwarnings("ignore", ".*np.object", FutureWarning)
        endpoint.export(str(file), "onnx", False, [endpoint.specs])
    try:
        runtime.InferenceSession(file)
    except Exception as error:  # the converter writes what it does not know, and only logs that
        cause = " ".join(str(error).rpartition(" Error ")[2].split())[-200:]
        raise InputError(f"This model has no ONNX form, so use saved_model: {cause}") from error


def _prediction(model: Any) -> Endpoint:
    if isinstance(model, PrototypeModel):
        return _placing(model)

    def predict(*inputs: Tensor) -> dict[str, Tensor]:
        if isinstance(model, Tagger):
            return {"tags": ops.cast(model._decode(join(*inputs)), "int32")}
        found = model(join(*inputs), training=False)
        match model:
            case TextClassifier(task="single"):
                return {"probabilities": ops.exp(found)}
            case TextClassifier(task="multi") | RecurrentAttentionModel():
                return {"probabilities": found}
            case TextClassifier():
                return {"values": found}
            case Forecaster():
                return {"quantiles": found}
        if hasattr(model, "sample_latents"):
            return {"samples": found}
        return found if isinstance(found, dict) else _numbered(keras.tree.flatten(found))

    if isinstance(model, Model):
        return Endpoint(model, predict, model._input_specs())
    specs = [input_spec(x.name, x.shape[1:], x.dtype) for x in keras.tree.flatten(model.inputs)]
    return Endpoint(model, predict, specs)


def _numbered(outputs: list[Tensor]) -> dict[str, Tensor]:
    return {f"output_{number}": x for number, x in enumerate(outputs)}


def _placing(model: PrototypeModel) -> Endpoint:
    """A map that has an embedder takes what that does."""
    embedder, specs = model.embedder, model._input_specs()
    if embedder and embedder.tokenizer:
        specs = [input_spec("ids", [None], "int32")]
    elif embedder:
        specs = [input_spec("images", embedder.network.input_shape[1:])]
    return Endpoint(model, lambda x: {"units": model(embedder(x) if embedder else x)}, specs)
