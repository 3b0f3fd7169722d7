"""Preparing a trained model to train further on new data."""

import os
from collections.abc import Iterable
from itertools import chain
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn._core.types import Config, FilePath
from keras_attn.backend import keras_internals
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.models.glimpse import RecurrentAttentionModel
from keras_attn.models.som.deep_som import DeepSOM
from keras_attn.models.som.som import SOM, CompetitiveLearning
from keras_attn.models.text.tagger import Tagger
from keras_attn.models.text.tasks import distinct, is_collection
from keras_attn.models.text.text_classifier import TextClassifier
from keras_attn.saving import load_model, rebuild


def warm_start(
    model: keras.Model | FilePath,
    classes: Iterable[Any] | None = None,
    *,
    texts: Iterable[Any] | None = None,
    targets: Iterable[str] | None = None,
    min_count: int = 1,
    **settings: Any,
) -> Any:
    """Copy a trained model, ready to `fit` on new data, with outputs for any new classes.

    The copy has the model's weights, loss and penalty. Its optimizers are new, so their schedules
    start again. A map keeps its prototypes, and starts at twice its last radius.

    ```python
    texts, labels = ["a fine film", "a dull film"] * 4, ["good", "bad"] * 4
    model = ka.TextClassifier(ka.Tokenizer.from_texts(texts), labels, units=4)
    model.compile("adam")
    model.fit(model.batches(texts, labels), verbose=0)

    texts, labels = [*texts, "a passable film"], [*labels, "fair"]
    model = ka.warm_start(model, labels, texts=texts)
    model.fit(model.batches(texts, labels), verbose=0)
    assert model.labels == ["good", "bad", "fair"]
    ```

    Args:
        model: A model, which is left unchanged, or a `.keras` file.
        classes: The classes, labels or tags of the new data. Those that the model lacks are added
            after its own.
        texts: New texts, or a translator's sources. Their new words or characters are added to the
            vocabulary. Subwords need no additions.
        targets: The same, for a translator's targets.
        min_count: Add only tokens that occur so many times.
        **settings: Arguments of the model's class to change, such as `dropout` or `sigma`.

    Returns:
        The copy, which is compiled if the model was.

    Raises:
        InputError: If the model is quantized, or has no use for an argument.
    """
    old: Any = load_model(model) if isinstance(model, str | os.PathLike) else model
    if any(getattr(layer, "quantization_mode", None) for layer in keras_internals.sublayers(old)):
        raise InputError(
            "A quantized model cannot be trained. Start from the one before `quantize`."
        )
    saved = keras.saving.serialize_keras_object(old)
    config = saved["config"]
    if unknown := settings.keys() - config.keys():
        raise InputError(f"{type(old).__name__} has no setting `{min(unknown)}`.")
    if classes is not None:
        _add_classes(old, config, classes)
    if texts is not None:
        name = "source_tokenizer" if "source_tokenizer" in config else "tokenizer"
        _add_tokens(old, config, name, texts, min_count)
    if targets is not None:
        _add_tokens(old, config, "target_tokenizer", targets, min_count)
    config |= _map_schedule(old) | keras.saving.serialize_keras_object(settings)
    new = rebuild(old, saved)
    _copy_weights(old, new)
    if isinstance(new, SOM | CompetitiveLearning | DeepSOM) and new.built:
        new.map.step.assign(0)
    return new


def _add_classes(model: Any, config: Config, classes: Iterable[Any]) -> None:
    key = {TextClassifier: "labels", Tagger: "tags"}
    name = next((name for kind, name in key.items() if isinstance(model, kind)), "classes")
    old = getattr(model, name, None)
    if not old or getattr(model, "task", None) == "regression":
        raise InputError(f"This {type(model).__name__} has no named classes to add to.")
    if isinstance(classes, str):
        raise InputError(f"Expected a list of classes. Received the one {classes!r}")
    given = sorted(classes) if isinstance(classes, set | frozenset) else classes
    config[name] = distinct(chain(old, *(distinct(x) if is_collection(x) else [x] for x in given)))
    if isinstance(model, RecurrentAttentionModel):
        config["num_classes"] = len(config[name])
    elif name == "classes":
        _grow_embeddings(config, len(old), len(config[name]))


def _add_tokens(model: Any, config: Config, name: str, texts: Any, min_count: int) -> None:
    old = getattr(model, name, None)
    if old is None:
        raise InputError(f"This {type(model).__name__} has no `{name}` to add to.")
    if not isinstance(old, Tokenizer):  # a pretrained encoder's subwords spell anything
        return
    if isinstance(model, TextClassifier):
        texts = chain(*([x] if isinstance(x, str) else x for x in texts))  # of pairs too
    elif isinstance(model, Tagger):
        texts = (x.split() if isinstance(x, str) else x for x in texts)
    new = old.extended(texts, min_count)
    config[name] = keras.saving.serialize_keras_object(new)
    if name == "target_tokenizer" and config.get("copy"):
        config["copy"]["config"]["vocabulary_size"] = len(new)
    elif hasattr(model, "encode_conditions"):
        _grow_embeddings(config, len(old), len(new))


def _grow_embeddings(config: Config, size: int, new_size: int) -> None:
    """Lengthen the tables through which a conditional model's networks read their condition."""

    def tables(node: Any) -> list[Config]:
        if isinstance(node, dict) and node.get("class_name") == "Embedding":
            return [node["config"]] if node["config"]["input_dim"] == size else []
        children = node.values() if isinstance(node, dict) else node
        return [*chain(*map(tables, children))] if isinstance(node, dict | list | tuple) else []

    found = tables(config)
    if new_size > size and not found:
        raise InputError(f"The networks have no `Embedding` of {size} rows, to which to add any.")
    for table in found:
        table["input_dim"] = new_size


def _map_schedule(model: Any) -> Config:
    """A wide neighbourhood would order a map anew, and its cells would lose their meaning."""
    if isinstance(model, DeepSOM):
        sigma = model.map.sigma
        step = ops.cast(model.map.step, "int32") if model.built else 0
        return {"sigma": float(ops.convert_to_numpy(sigma(step))) if callable(sigma) else sigma}
    if isinstance(model, SOM):
        last = float(model._sigmas(np.array([model.schedule_steps or 1]))[0])
        return {"schedule_steps": None, "sigma": [2 * last, last]}
    return {"schedule_steps": None} if isinstance(model, CompetitiveLearning) else {}


def _copy_weights(old: keras.Model, new: keras.Model) -> None:
    """Copy each weight. One that has grown keeps its initial values in its new rows or columns."""
    if len(old.weights) != len(new.weights):
        raise InputError("The new settings change the model's layers, so its weights do not fit.")
    for source, target in zip(old.weights, new.weights, strict=True):
        values = np.array(ops.convert_to_numpy(target))
        if any(np.greater(source.shape, target.shape)):
            raise InputError(f"The new settings shrink {source.path}, so its weights do not fit.")
        values[tuple(map(slice, source.shape))] = ops.convert_to_numpy(source)
        target.assign(values)
