"""A frozen pretrained model whose embeddings of texts or photos a map learns from."""

from typing import Any, Self

import keras
import numpy as np
import pandas as pd
from keras import ops

from keras_attn import backend
from keras_attn._core.compile_cache import CompileCache
from keras_attn._core.types import Config, FilePath, Shape, Tensor
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.preprocessing.tokenizer import as_texts
from keras_attn.errors import InputError, check_positive
from keras_attn.layers.som import unit_length
from keras_attn.layers.text.pretrained_encoder import PretrainedEncoder
from keras_attn.models.som.inputs import is_text
from keras_attn.networks.features import pretrained_features
from keras_attn.networks.presets import load_text_encoder


@keras.saving.register_keras_serializable("keras_attn")
class Embedder(keras.Layer):
    """Gives each text or photo a vector of length 1. Make one with `for_texts` or `for_images`.

    A text's vector is the mean of its tokens' states, as in Sentence-BERT (Reimers and Gurevych
    2019). A map that has it as its `embedder=` saves its weights, and loads with no network.

    Args:
        backbone: A keras-hub text backbone, or a model from images to (B, D).
        tokenizer: For texts, the backbone's `PretrainedTokenizer`.
        max_tokens: A longer text is embedded by its start.
        **kwargs: Arguments of `keras.Layer`, such as `name`.
    """

    def __init__(
        self, backbone: Any, tokenizer: Any = None, max_tokens: int = 256, **kwargs: Any
    ) -> None:
        super().__init__(**{**kwargs, "dtype": "float32"})
        check_positive(max_tokens=max_tokens)
        restore = keras.saving.deserialize_keras_object
        self.tokenizer = restore(tokenizer) if isinstance(tokenizer, dict) else tokenizer
        if self.tokenizer is None:
            self.network = restore(backbone) if isinstance(backbone, dict) else backbone
        else:
            self.network = PretrainedEncoder(backbone, self.tokenizer, 0.0, 0, dtype="float32")
        self.max_tokens, self.trainable = max_tokens, False
        self._compile_cache = CompileCache()
        self.build(None)

    @classmethod
    def for_texts(cls, preset: FilePath, max_tokens: int = 256) -> Self:
        """Load a text encoder, at best one that was trained to embed sentences.

        Args:
            preset: A keras-hub preset, an `hf://` name or a local folder.
            max_tokens: As for the class.

        Returns:
            The embedder.

        Raises:
            InputError: If the `pretrained` extra is not installed, or the preset cannot be loaded.
        """
        tokenizer, backbone = load_text_encoder(preset, freeze=True, dtype="float32")
        return cls(backbone, tokenizer, max_tokens)

    @classmethod
    def for_images(cls, preset: FilePath) -> Self:
        """Load an image backbone, whose last feature map is averaged.

        Args:
            preset: As for `for_texts`.

        Returns:
            The embedder.

        Raises:
            InputError: As for `for_texts`.
        """
        return cls(pretrained_features(str(preset)))

    def takes(self, x: Any) -> bool:
        """Tell texts or images from embeddings that were made before.

        Args:
            x: Rows, as a map is given them.

        Returns:
            Whether they have yet to be embedded.
        """
        if self.tokenizer is None:
            return len(getattr(x, "shape", ())) == 4
        return not hasattr(x, "columns") and is_text(x)

    def embed(self, x: Any, batch_size: int = 32) -> np.ndarray:
        """Embed texts or images.

        Args:
            x: Strings, or images of (n, height, width, 3) from 0 to 1.
            batch_size: The most to process at once.

        Returns:
            (n, D). A text with no token has zeros, and so no place on a map of cosine distances.

        Raises:
            InputError: If `x` is empty, or is not what the backbone takes.
        """
        check_positive(batch_size=batch_size)
        if not (len(x) and self.takes(x)):
            wanted = "images of (n, height, width, 3)" if self.tokenizer is None else "some texts"
            raise InputError(f"Expected {wanted} to embed.")
        if self.tokenizer is not None:
            return self._embed_texts(as_texts(x), batch_size)
        batches = (x[start : start + batch_size] for start in range(0, len(x), batch_size))
        return np.concatenate([self._run(_as_rgb(batch)) for batch in batches])

    def _embed_texts(self, texts: list[str], batch_size: int) -> np.ndarray:
        tokenizer, marks = self.tokenizer, len(self.tokenizer.prefix + self.tokenizer.suffix)
        window = min(max(self.max_tokens, marks + 1), self.network.window)
        codes, distinct = pd.factorize(np.array(texts, object))
        tokens = [tokenizer.encode(text)[: window - marks] for text in distinct]
        found = np.zeros((len(tokens), self.network.output_width), "float32")
        framed = [[*tokenizer.prefix, *own, *tokenizer.suffix] for own in tokens]
        for rows, length, count in by_length([*map(len, framed)], batch_size):
            ids = np.full((count, min(length, window)), tokenizer.pad_id, "int32")
            for own, row in zip(ids, rows, strict=False):
                own[: len(framed[row])] = framed[row]
            found[rows] = self._run(ids)[: len(rows)]
        found[[not own for own in tokens]] = 0
        return found[codes]

    def _run(self, batch: np.ndarray) -> np.ndarray:
        run = self._compile_cache.get("call", lambda: backend.compile_inference(self, self))
        return ops.convert_to_numpy(run(batch))

    def build(self, inputs_shape: Shape | None) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        """Embed a batch inside a graph.

        Args:
            inputs: Padded token ids, (B, T), or images.

        Returns:
            (B, D).
        """
        vectors = ops.cast(self.network(inputs, training=False), "float32")
        if self.tokenizer is not None:
            is_token = ops.cast(ops.not_equal(inputs, self.tokenizer.pad_id), "float32")
            vectors = ops.sum(vectors * is_token[..., None], axis=1)
        return unit_length(vectors)

    def get_config(self) -> Config:
        backbone = self.network if self.tokenizer is None else self.network.backbone
        own = {"backbone": backbone, "tokenizer": self.tokenizer, "max_tokens": self.max_tokens}
        return {**super().get_config(), **keras.saving.serialize_keras_object(own)}


def _as_rgb(images: Any) -> np.ndarray:
    images = np.asarray(images, "float32")
    if images.shape[3] not in (1, 3) or images.max() > 1.001:
        raise InputError(
            "Expected images of 1 or 3 channels, with values from 0 to 1. Received: "
            f"{images.shape[3]} channels, and values up to {images.max():g}"
        )
    return images.repeat(3 // images.shape[3], axis=3)
