"""From images or their features to strings."""

from collections.abc import Sequence
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
from keras import ops, tree

from keras_attn._core.types import Shape
from keras_attn.data.batching.buckets import power_of_two
from keras_attn.data.io.images import as_floats, read_stretched
from keras_attn.errors import InputError, check_positive

_ONE_IMAGE = "Expected a list of images. For one, give `[image]`."


class Gaze(NamedTuple):
    """Where a caption looked.

    Attributes:
        tokens: The caption's, with the end token.
        weights: (tokens, H, W) or (tokens, places), as the features are. Heads are averaged.
    """

    tokens: list[str]
    weights: np.ndarray


class Captioning:
    """The methods of `Captioner` that take images."""

    def features(self: Any, images: Sequence[Any], batch_size: int = 32) -> np.ndarray:
        """Run the backbone on files or arrays of any size, as bytes or with values from 0 to 1."""
        if self.backbone is None:
            raise InputError("This model has no `backbone`, so it takes features, not images.")
        check_positive(batch_size=batch_size)
        shape: Shape = getattr(images, "shape", ())
        is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        if is_one_array or isinstance(images, str | PathLike):
            raise InputError(_ONE_IMAGE)
        shape = self.backbone.input.shape[1:]
        shape = (shape[0] or 224, shape[1] or 224, shape[2])
        return np.concatenate(
            [
                self.backbone.predict_on_batch(
                    as_floats(read_stretched(images[start : start + batch_size], shape))
                )
                for start in range(0, len(images), batch_size)
            ]
        )

    def caption(
        self: Any,
        inputs: Any,
        beam_size: int = 3,
        *,
        length_penalty: float = 0.0,
        max_length: int = 30,
        batch_size: int = 64,
        return_attention: bool = False,
    ) -> Any:
        """Give the best caption of each image. The unknown token is never written.

        Args:
            inputs: Features or, with a backbone, whatever `features` takes.
            beam_size: 1 is greedy decoding.
            length_penalty: Captions rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to write.
            batch_size: How many images to decode at once.
            return_attention: Also give a list with each caption's `Gaze`.
        """
        check_positive(beam_size=beam_size, max_length=max_length, batch_size=batch_size)
        if return_attention and self.attention is None:
            raise InputError("This model has no attention, so it has no weights to return.")
        if isinstance(inputs, str | PathLike):
            raise InputError(_ONE_IMAGE)
        if not len(inputs):
            return ([], []) if return_attention else []
        features = self.features(inputs) if self._are_images(inputs) else inputs
        features = features if isinstance(features, np.ndarray) else ops.convert_to_numpy(features)
        self._build_for(features)
        method = {"beam_size": beam_size, "length_penalty": length_penalty}
        run = self.search.compile(method, max_length + 1, return_attention)
        count, texts, gazes = min(batch_size, power_of_two(len(features))), [], []
        for start in range(0, len(features), count):
            rows = np.arange(start, start + count).clip(max=len(features) - 1)
            batch = features[rows].astype("float32"), np.full(count, max_length, "int32")
            found = run(*batch, np.zeros(2, "int32"))
            ids, _, extras = tree.map_structure(lambda x: ops.convert_to_numpy(x)[:, 0], found)
            for row in range(min(count, len(features) - start)):
                texts.append(self.tokenizer.decode(ids[row]))
                if return_attention:
                    tokens = [self.tokenizer.vocabulary[i] for i in ids[row] if i]
                    maps = extras[0][row, : len(tokens)].reshape(
                        len(tokens), -1, *features.shape[1:-1]
                    )
                    gazes.append(Gaze(tokens, maps.mean(axis=1)))
        return (texts, gazes) if return_attention else texts

    def _are_images(self: Any, inputs: Any) -> bool:
        if isinstance(inputs[0], str | PathLike):
            return True
        if self.backbone is None:
            return False
        shape, made = np.shape(inputs[0]), self.backbone.output.shape[1:]
        fits = (side in (None, given) for side, given in zip(made, shape, strict=False))
        return not (len(shape) == len(made) and all(fits))

    def _build_for(self: Any, features: Any) -> None:
        self._check_features(features.shape)
        self.build(((None, *features.shape[1:]), (None, None)))

    def _check_features(self: Any, shape: Shape) -> None:
        known = self.feature_projection
        width = known.kernel.shape[0] if known.built else shape[-1]
        if len(shape) not in (3, 4) or shape[-1] != width:
            raise InputError(
                f"Expected features of (n, height, width, {width}) or (n, places, {width}). "
                f"Received: {tuple(shape)}"
            )
