"""Xu et al. (2015), "Show, Attend and Tell"."""

from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, NamedTuple, Unpack

import keras
import numpy as np
from keras import layers, ops

from keras_attn import registry
from keras_attn._core.batch import mean_over
from keras_attn._core.plugin import config_of, settings_from
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Shape, Tensor
from keras_attn.alignments import Hard
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import CaptionBatches, pad
from keras_attn.data.io.images import as_floats, read_stretched
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.distributing import adopt
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.attention.bahdanau import BahdanauAttention, GatedAttention
from keras_attn.layers.dense import Dense
from keras_attn.layers.protocols import Encoded
from keras_attn.layers.recurrent.decoder import RecurrentDecoder
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width
from keras_attn.layers.transformer.stacks import TransformerDecoder
from keras_attn.metrics.perplexity import token_mask
from keras_attn.models.base import input_spec
from keras_attn.models.seq2seq.base import EncoderDecoder
from keras_attn.models.text.architecture import take_stack_arguments
from keras_attn.models.text.controls import Controls, prepare_steering
from keras_attn.models.text.generation import Job, ScoredText, generate, until_end
from keras_attn.models.text.inputs import require_attention, shape_budget

_RECURRENT_ONLY = ("attention", "cell", "residual", "soft_share", "policy_weight", "entropy_weight")
_ONE_IMAGE = "Expected a list of images. For one, give `[image]`."


class Gaze(NamedTuple):
    """Where a caption attended.

    Attributes:
        tokens: The caption's, with the end token.
        weights: (tokens, H, W) or (tokens, places), as the features are. Any layers and heads
            are averaged.
    """

    tokens: list[str]
    weights: np.ndarray


@registry.register("model", "captioner")
class Captioner(EncoderDecoder):
    """Describes an image, and for each word attends to a grid of its features.

    Called on `(features, ids so far)`, it gives the log-probabilities of each next token,
    (B, T, vocabulary). Features are (B, H, W, C) or (B, places, C). `compile` needs no loss.

    ```python
    features, captions = np.random.default_rng(0).random((2, 3, 3, 8)), ["a dog", "two cats"]
    model = ka.Captioner(ka.Tokenizer.from_texts(captions, min_count=1), units=16)
    model.compile("adam")
    model.fit(model.batches(features, captions), verbose=0)
    print(model.caption(features, beam_size=3))
    ```

    Args:
        tokenizer: Saved with the model.
        units: Width of the decoder, and of the features once they are projected.
        attention: `"soft"` has the paper's gate. `"hard"` takes one place a word, and learns by
            REINFORCE. Or give a layer, or `None` to see only the mean feature, at the start.
        backbone: A Keras model from images, with values from 0 to 1, to features. It is frozen
            and saved with the model, and lets `caption` take images.
        architecture: The decoder's, `"recurrent"` or `"transformer"`. A Transformer refuses
            `attention`, and the arguments about hard attention and recurrent layers.
        doubly_stochastic: Multiplies each caption's sum over places of (1 - the attention that
            the place got)^2, which spreads soft attention over the image.
        policy_weight: Multiplies hard attention's REINFORCE term.
        entropy_weight: Multiplies the reward for its entropy.
        soft_share: The share of hard attention's training steps that use the soft weights.
        cell: `"lstm"`, `"gru"` or `"rnn"`.
        num_layers: A Transformer's blocks, or recurrent layers of which the last attends.
        residual: Add each layer's input to its output, and normalize the sum.
        embeddings: Pretrained vectors, as a dict by token or an array by id.
        dropout: Of the features, the embeddings and each layer's output.
        label_smoothing: The share of each target that is spread over the whole vocabulary.
        seed: For dropout, hard attention and the order of `batches`.
        **kwargs: For a Transformer, arguments of `TransformerStack`, such as `num_heads` (by
            default 4), `position`, `score` and `feed_forward_dim`.
    """

    decoder: RecurrentDecoder | TransformerDecoder
    tie_embeddings = True
    _text_hint = (
        "Expected `(features, ids so far)`. "
        "Use `batches` to train on texts, and `caption` to generate them."
    )

    def __init__(
        self,
        tokenizer: Tokenizer,
        units: int = 256,
        attention: keras.Layer | str | None = "soft",
        backbone: keras.Model | None = None,
        *,
        architecture: str = "recurrent",
        doubly_stochastic: float = 0.1,
        policy_weight: float = 0.1,
        entropy_weight: float = 0.002,
        soft_share: float = 0.0,
        cell: str = "lstm",
        num_layers: int = 1,
        residual: bool = False,
        embeddings: Any = None,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        settings = settings_from(locals(), "tokenizer", "attention", "backbone", "soft_share")
        embedding_dim = kwargs.pop("embedding_dim", units)
        stack = take_stack_arguments(Captioner, locals(), *_RECURRENT_ONLY)
        super().__init__(tokenizer, **kwargs)
        self._stack = stack
        check_positive(units=units, num_layers=num_layers)
        check_rate(dropout=dropout, label_smoothing=label_smoothing)
        self.tokenizer = self.target_tokenizer
        self.doubly_stochastic, self.label_smoothing = doubly_stochastic, label_smoothing
        self.seed = integer_seed(seed)
        width = embedding_dim if embeddings is None else vector_width(embeddings)
        self._settings = settings | {"embedding_dim": width, "seed": self.seed}

        seeds = np.random.default_rng(self.seed).integers(2**30, size=4).tolist()
        options = {"dtype": self.dtype_policy}
        self.backbone = None if backbone is None else registry.get("layer", backbone)
        if self.backbone is not None:
            self.backbone.trainable = False
            adopt(self.backbone)  # or each replica would give every image's features
        self.feature_projection = Dense(units, name="feature_projection", **options)
        self.feature_normalization = layers.LayerNormalization(**options)
        self.feature_dropout = layers.Dropout(dropout, seed=seeds[0], **options)
        self.target_embedding = TokenEmbedding(
            len(self.tokenizer), width, dropout, seeds[1], name="embedding", **options
        )
        shared = {"num_layers": num_layers, "dropout": dropout, "seed": seeds[3], **options}
        if stack is None:
            layer = _get_attention(attention, soft_share, seeds[2], **options)
            self.decoder = RecurrentDecoder(
                units, cell, layer, "bahdanau", residual=residual, name="decoder", **shared
            )
        else:
            self.decoder = TransformerDecoder(units=units, name="decoder", **shared, **stack)
        self.projection = None if width == units else Dense(width, use_bias=False, **options)
        self._reward_hard_attention(policy_weight, entropy_weight)
        if embeddings is not None:
            self.target_embedding.load(embeddings, self.tokenizer.vocabulary)
        if self.backbone is not None:
            self.build((self.backbone.output.shape, (None, None)))

    def build(self, input_shape: Shape) -> None:
        if self.built:
            return
        if len(input_shape) != 2 or np.ndim(input_shape[0]) != 1:
            raise InputError(self._text_hint)
        units, features_shape = self.decoder.units, input_shape[0]
        self._check_features(features_shape)
        self.feature_projection.build(features_shape)
        self.feature_normalization.build((None, None, units))
        embedded = (None, None, self._settings["embedding_dim"])
        summary = [(None, units)] if self._stack is None else []
        self.decoder.build(embedded, (None, None, units), *summary)
        if self.projection is not None:
            self.projection.build((None, units))

    def call(self, inputs: Sequence[Tensor], training: bool | None = None) -> Tensor:
        """Predict each next token, with teacher forcing.

        Args:
            inputs: The features, (B, H, W, C), and the target ids so far, (B, T).
            training: Whether to apply dropout.

        Returns:
            Log-probabilities, (B, T, vocabulary).

        Raises:
            InputError: If `inputs` is not such a pair.
        """
        if not isinstance(inputs, list | tuple):
            raise InputError(self._text_hint)
        features, ids = inputs
        self._check_features(features.shape)
        is_soft = self.attention is not None and self.hard_attention_loss is None
        is_penalized = is_soft and self.doubly_stochastic > 0
        log_probabilities, *weights = self._teacher_force(features, ids, training, is_penalized)
        if is_penalized:
            penalty = doubly_stochastic_penalty(weights[0], token_mask(ids, self.tokenizer.pad_id))
            self.add_loss(self.doubly_stochastic * penalty)
        return log_probabilities

    def _input_specs(self) -> list[keras.InputSpec]:
        grid = (None, None, self.feature_projection.kernel.shape[0])
        return [input_spec("features", grid), input_spec("ids", [None], "int32")]

    def read(self, features: Tensor, training: bool | None = None) -> tuple[Tensor, ...]:
        """Project the features into the memory that the decoder attends to.

        Args:
            features: (B, H, W, C) or (B, places, C).
            training: Whether to apply dropout.

        Returns:
            The memory (B, places, units), `None` for its mask, and its mean (B, units).
        """
        return super().read(features, training)

    def _encode_source(self, features: Tensor, training: bool | None) -> tuple[Encoded, Tensor]:
        places = ops.reshape(features, (ops.shape(features)[0], -1, features.shape[-1]))
        memory = self.feature_normalization(self.feature_projection(places))
        memory = self.feature_dropout(memory, training=training)
        return Encoded(memory, ops.mean(memory, axis=1)), None

    def batches(
        self,
        features: np.ndarray,
        captions: Iterable[str | Sequence[str]],
        batch_size: int = 64,
        *,
        shuffle: bool = True,
        buckets: int = 5,
    ) -> CaptionBatches:
        """Turn features and captions into data for `fit` and `evaluate`, grouped by length.

        Args:
            features: Of each image. They may be float16, or mapped from a file.
            captions: For each image, one caption or a list of them.
            batch_size: The captions in a batch.
            shuffle: Shuffle the captions for each epoch.
            buckets: The most batch shapes, on a backend that compiles each shape.

        Returns:
            A data set of `((features, ids so far), next ids)`.

        Raises:
            InputError: If the features have the wrong shape, or do not pair off with the captions.
        """
        self._build_for(features)
        ids, shapes = self._encode_captions(captions), shape_budget(buckets)
        batches = CaptionBatches(features, ids, batch_size, shapes, shuffle, self.seed)
        batches.pad_ids = 0, self.tokenizer.pad_id
        return batches

    def _encode_captions(self, captions: Iterable[str | Sequence[str]]) -> list[list[list[int]]]:
        start, end = self.tokenizer.start_id, self.tokenizer.end_id
        texts = (as_texts([own] if isinstance(own, str) else own) for own in captions)
        return [[[start, *self.tokenizer.encode(text), end] for text in own] for own in texts]

    def features(self, images: Sequence[Any], batch_size: int = 32) -> np.ndarray:
        """Run the backbone.

        Args:
            images: Files, or arrays of any size, as bytes or with values from 0 to 1.
            batch_size: How many images to process at once.

        Returns:
            The features, (images, H, W, C).

        Raises:
            InputError: If the model has no backbone, or an image cannot be read.
        """
        if self.backbone is None:
            raise InputError("This model has no `backbone`, so it takes features, not images.")
        check_positive(batch_size=batch_size)
        shape: Shape = getattr(images, "shape", ())
        is_one_array = len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)
        if is_one_array or isinstance(images, str | PathLike):
            raise InputError(_ONE_IMAGE)
        parts = (images[start : start + batch_size] for start in range(0, len(images), batch_size))
        pixels = (as_floats(read_stretched(part, self._backbone_shape)) for part in parts)
        return np.concatenate([self.backbone.predict_on_batch(batch) for batch in pixels])

    @property
    def _backbone_shape(self) -> Shape:
        height, width, channels = self.backbone.input.shape[1:]  # type: ignore[union-attr]
        return height or 224, width or 224, channels

    def caption(
        self,
        inputs: Any,
        beam_size: int = 3,
        *,
        length_penalty: float = 0.0,
        max_length: int = 30,
        batch_size: int = 64,
        return_attention: bool = False,
        **controls: Unpack[Controls],
    ) -> Any:
        """Caption each image by beam search. The unknown token is never generated.

        Args:
            inputs: Features or, with a backbone, whatever `features` takes.
            beam_size: 1 is greedy decoding.
            length_penalty: Captions rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to generate.
            batch_size: How many images to decode at once.
            return_attention: Also return where the model attended for each token.
            **controls: The decoding `Controls`, such as `min_length`, `prefix` and `banned`.

        Returns:
            The captions or, with `return_attention`, a list of those and a list of `Gaze`s.

        Raises:
            InputError: If the inputs do not suit the model, or an option is out of range.
        """
        require_attention(self.attention, return_attention)
        features, tokenizer = self._as_features(inputs), self.tokenizer
        options = {"beam_size": beam_size, "length_penalty": length_penalty}
        texts: list[str] = [""] * len(features)
        gazes: list[Gaze | None] = [None] * len(features)
        job = self._job(features, max_length, controls)
        for row, decoded in generate(self, job, options, batch_size, return_attention):
            ids = until_end(decoded.ids[0], tokenizer)
            texts[row] = tokenizer.decode(ids)
            if return_attention:
                weights = decoded.extras[0][0, : len(ids)]
                weights = weights.reshape(len(ids), -1, *features.shape[1:-1]).mean(axis=1)
                gazes[row] = Gaze([tokenizer.vocabulary[i] for i in ids], weights)
        return (texts, gazes) if return_attention else texts

    def n_best(
        self,
        inputs: Any,
        beam_size: int = 3,
        *,
        length_penalty: float = 0.0,
        max_length: int = 30,
        batch_size: int = 64,
        **controls: Unpack[Controls],
    ) -> list[list[ScoredText]]:
        """Find the best captions of each image by beam search.

        Args:
            inputs: As for `caption`.
            beam_size: How many captions to keep.
            length_penalty: They rank by log-probability over `length ** length_penalty`.
            max_length: The most tokens to generate.
            batch_size: How many images to decode at once.
            **controls: The decoding `Controls`.

        Returns:
            For each image, up to `beam_size` named tuples of `text` and `score`, best first.

        Raises:
            InputError: If the inputs do not suit the model, or an option is out of range.
        """
        job = self._job(self._as_features(inputs), max_length, controls)
        options = {"beam_size": beam_size, "length_penalty": length_penalty}
        found: list[list[ScoredText]] = [[] for _ in job.lengths]
        for row, decoded in generate(self, job, options, batch_size):
            beams = zip(
                map(self.tokenizer.decode, decoded.ids), decoded.scores.tolist(), strict=True
            )
            found[row] = [ScoredText(text, score) for text, score in beams if np.isfinite(score)]
        return found

    def log_likelihood(
        self, inputs: Any, captions: Iterable[str | Sequence[str]], *, batch_size: int = 64
    ) -> np.ndarray:
        """Score given captions, as for reranking them or for finding an image by a sentence.

        Args:
            inputs: As for `caption`.
            captions: For each image, one caption or a list of them.
            batch_size: How many captions to process at once.

        Returns:
            The natural log-probability of each caption with its end token, in order, (captions,).

        Raises:
            InputError: If the inputs do not suit the model, or do not pair off with the captions.
        """
        features = self._as_features(inputs)
        ids = self._encode_captions([captions] if isinstance(captions, str) else captions)
        if len(ids) != len(features):
            raise InputError(f"Expected captions for {len(features)} images. Received: {len(ids)}")
        owners = np.repeat(np.arange(len(ids)), [len(own) for own in ids] or 0)
        targets = [target for own in ids for target in own]
        score, scores = self._compiled("log_likelihood", self._score_pairs), np.zeros(len(targets))
        for rows, length, count in by_length([*map(len, targets)], batch_size):
            batch = pad([targets[row] for row in rows], length, count, self.tokenizer.pad_id)
            found = score(features[np.resize(owners[rows], count)].astype("float32"), batch)
            scores[rows] = ops.convert_to_numpy(found)[: len(rows)].sum(axis=1, dtype="float64")
        return scores

    def _as_features(self, inputs: Any) -> np.ndarray:
        if isinstance(inputs, str | PathLike):
            raise InputError(_ONE_IMAGE)
        if not len(inputs):
            return np.zeros(0)
        features = self.features(inputs) if self._are_images(inputs) else inputs
        features = features if isinstance(features, np.ndarray) else ops.convert_to_numpy(features)
        self._build_for(features)
        return features

    def _job(self, features: np.ndarray, max_length: int, controls: Controls) -> Job:
        def batch(rows: list[int], _: int, count: int) -> np.ndarray:
            return features[np.resize(rows, count)].astype("float32")

        check_positive(max_length=max_length)
        return Job(
            lengths=[1] * len(features),
            limits=[max_length] * len(features),
            longest=lambda _: max_length,
            batch=batch,
            start=self._start_decoding,
            tokenizer=self.tokenizer,
            steering=prepare_steering(controls, len(features), self.tokenizer, max_length),
            has_cache=self._stack is not None,
        )

    def _are_images(self, inputs: Any) -> bool:
        if isinstance(inputs[0], str | PathLike):
            return True
        if self.backbone is None:
            return False
        shape, grid = np.shape(inputs[0]), self.backbone.output.shape[1:]
        fits = (side in (None, given) for side, given in zip(grid, shape, strict=False))
        return not (len(shape) == len(grid) and all(fits))

    def _build_for(self, features: Any) -> None:
        self._check_features(features.shape)
        self.build(((None, *features.shape[1:]), (None, None)))

    def _check_features(self, shape: Shape) -> None:
        known = self.feature_projection
        width = known.kernel.shape[0] if known.built else shape[-1]
        if len(shape) not in (3, 4) or shape[-1] != width:
            raise InputError(
                f"Expected features of (n, height, width, {width}) or (n, places, {width}). "
                f"Received: {tuple(shape)}"
            )

    def get_config(self) -> Config:
        parts = config_of(self, "tokenizer", "backbone") | self._architecture_config("soft")
        return {**super().get_config(), **self._settings, **parts}


def doubly_stochastic_penalty(weights: Tensor, mask: Tensor) -> Tensor:
    """Return sum_i (1 - sum_t weights[t, i])^2 per token, for (B, ..., T, places) weights."""
    weights = ops.mean(weights, tuple(range(1, weights.ndim - 2))) if weights.ndim > 3 else weights
    shortfalls = ops.square(1 - ops.einsum("btp,bt->bp", weights, mask))
    return mean_over(shortfalls * mask[:, :1], mask)  # a filler row has no first token


def _get_attention(attention: Any, soft_share: float, seed: int, **options: Any) -> Any:
    if attention == "soft":
        return GatedAttention(name="attention", **options)
    if attention == "hard":
        alignment = Hard("reinforce", soft_share)
        return BahdanauAttention(alignment=alignment, seed=seed, name="attention", **options)
    if isinstance(attention, str):
        raise InputError(
            f"`attention` must be 'soft', 'hard', a layer or None. Received: {attention!r}"
        )
    return attention if attention is None else registry.get("layer", attention)
