"""The contract of each kind of plugin, as checks that raise `AssertionError`.

```python
ka.testing.check_score("general")
ka.testing.check_layer(ka.MultiHead(2))
```

They need no test framework, and run on whichever backend is in use.
"""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from copy import deepcopy
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops, tree

from keras_attn import backend, registry
from keras_attn._core.types import Nest, Shape, Tensor
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.copy_attention import CopyAttention
from keras_attn.layers.attention.multi_head import SelfAttention
from keras_attn.layers.recurrent.attention_decoder import AttentionDecoder
from keras_attn.layers.som import SOMLayer
from keras_attn.layers.transformer.stacks import TransformerEncoder

__all__ = [
    "check_alignment",
    "check_gan_loss",
    "check_gan_penalty",
    "check_lattice",
    "check_layer",
    "check_model",
    "check_neighborhood",
    "check_position",
    "check_score",
    "gpu_conditions",
]

_QUERY, _VALUE = (3, 4, 8), (3, 6, 8)


def check_score(score: Any) -> None:
    """Check a score, alone and inside `Attention`.

    Args:
        score: A registered name or a `Score`.

    Raises:
        AssertionError: If its shape or config is wrong, a score depends on other queries or keys,
            or the layer fails `check_layer`.
    """
    score = _check_config(registry.get("score", score))
    query, key = _random(_QUERY, _VALUE)
    score.build(query.shape, key.shape)
    scores = _numpy(score(query, score.project_keys(key)))
    _require(scores.shape == (3, 4, 6), f"Expected scores of (3, 4, 6). Received: {scores.shape}")
    alone = score(query[1:2, 2:3], score.project_keys(key[1:2, 3:5]))
    _same(alone, scores[1:2, 2:3, 3:5], "A score must depend on its own query and key alone.")
    check_layer(Attention(score.unbuilt_copy()))


def check_alignment(alignment: Any) -> None:
    """Check an alignment inside `Attention`.

    Args:
        alignment: A registered name or an `Alignment`.

    Raises:
        AssertionError: If its shape or config is wrong, a weight is negative, a masked position
            gets weight, an unmasked query gets none, or the layer fails `check_layer`.
    """
    layer = Attention("dot", _check_config(registry.get("alignment", alignment)))
    query, value = _random(_QUERY, _VALUE)
    mask = np.arange(6) < np.array([[6], [3], [0]])
    for training in (False, True):
        pair = layer(query, value, value_mask=mask, return_attention_scores=True, training=training)
        weights = _numpy(pair[1])
        _require(weights.shape == (3, 4, 6), f"Expected (3, 4, 6). Received: {weights.shape}")
        _require((weights >= 0).all(), "Weights must be finite and not negative.")
        _require(not (weights * ~mask[:, None]).any(), "A masked position must get weight 0.")
        _require(weights[:2].sum(-1).all(), "A query with something to see must get some weight.")
    check_layer(layer)


def check_position(position: Any) -> None:
    """Check a position, alone and inside `SelfAttention`.

    Args:
        position: A registered name or a `Position`.

    Raises:
        AssertionError: If a shape or its config is wrong, it changes nothing, a token or a pair
            depends on any other, a cache gives other results, or the layer fails `check_layer`.
    """
    position = _check_config(registry.get("position", position))
    (x,), places = _random((3, 2, 6, 4)), np.arange(18, dtype="int32").reshape(3, 6)
    distances = ops.convert_to_tensor(places[:, None] - places[:, 1:, None])
    places = ops.convert_to_tensor(places)
    position.build((None, 2, None, 4))
    rotated = _numpy(position.rotate(x, places))
    _require(
        rotated.shape == (3, 2, 6, 4), f"`rotate` must keep the shape. Received: {rotated.shape}"
    )
    alone = position.rotate(x[1:2, :1, 3:5], places[1:2, 3:5])
    _same(alone, rotated[1:2, :1, 3:5], "`rotate` must treat each token and each head alone.")
    if position.adds_bias:
        bias = _numpy(position.score_bias(distances))
        _require(
            bias.shape == (3, 2, 5, 6), f"Expected a bias of (3, 2, 5, 6). Received: {bias.shape}"
        )
        alone = position.score_bias(distances[1:2, 2:3, 3:5])
        _same(alone, bias[1:2, :, 2:3, 3:5], "A bias must depend on its own distance alone.")
    else:
        _require((rotated != _numpy(x)).any(), "A position must rotate, or add a bias.")

    layer, (x,) = SelfAttention(2, causal=True, position=position), _random(_VALUE)
    whole = _numpy(layer(x))
    cache = layer.step(x[:, :5], layer.init_cache(3, 6))[1]
    _same(layer.step(x[:, 5:], cache)[0], whole[:, 5:], "A cache must give the same output.")
    check_layer(layer)


def check_lattice(lattice: Any) -> None:
    """Check a lattice, alone and inside `SOMLayer`.

    Args:
        lattice: A registered name or a `Lattice`.

    Raises:
        AssertionError: If its shape or config is wrong, its distances are not symmetric, the
            nearest cells are not 1 apart, or the layer fails `check_layer`.
    """
    lattice = _check_config(registry.get("lattice", lattice))
    positions = lattice.positions((4, 5))
    _require(positions.shape == (4, 5, 2), f"Expected (4, 5, 2). Received: {positions.shape}")
    points = ops.convert_to_tensor(positions.reshape(20, 2).astype("float32"))
    distances = _numpy(lattice.distances(points[:, None], points[None], (4, 5)))
    _same(distances, distances.T, "Distances must be the same both ways.")
    _same(np.sort(distances)[:, :2].min(axis=0), [0, 1], "The nearest cells must be 1 apart.")
    check_layer(SOMLayer((4, 5), lattice))


def check_neighborhood(neighborhood: Any) -> None:
    """Check a neighbourhood function, alone and inside `SOMLayer`.

    Args:
        neighborhood: A registered name or a `Neighborhood`.

    Raises:
        AssertionError: If its config is wrong, it does not peak at 1 at distance 0, it is negative
            without `repels`, it reaches other cells at sigma 0, or the layer fails `check_layer`.
    """
    neighborhood = _check_config(registry.get("neighborhood", neighborhood))
    distances = np.arange(8, dtype="float32")
    wide = _numpy(neighborhood(distances, 3.0))
    _require(wide[0] == 1 and (wide <= 1).all(), "The function must be 1 at 0, and never more.")
    _require(neighborhood.repels or (wide >= 0).all(), "Negative weights need `repels = True`.")
    narrow = neighborhood(distances, 0.0)
    _same(narrow, 1.0 * (distances == 0), "At sigma 0, only the best matching unit may learn.")
    check_layer(SOMLayer((4, 5), neighborhood=neighborhood))


def check_gan_loss(loss: Any) -> None:
    """Check a GAN loss: its config, its signs, and its behaviour at extreme logits.

    Args:
        loss: A registered name or a `GANLoss`.

    Raises:
        AssertionError: If its config is wrong, or a loss is not a scalar, has the wrong sign, or
            has a value or gradient that is not finite.
    """
    loss = _check_config(registry.get("gan_loss", loss)).during(ops.convert_to_tensor(0))
    low, high = (ops.full((3, 2), logit) for logit in (0.1, 0.9))
    right, wrong = _numpy([loss.discriminator(high, low), loss.discriminator(low, high)])
    fooled, caught = _numpy([loss.relativistic_generator(high, fake) for fake in (high, low)])
    _require(right.shape == fooled.shape == (), "Each loss must be a scalar.")
    _require(right < wrong, "The discriminator must gain by scoring real samples higher.")
    _require(fooled < caught, "The generator must gain when its samples are scored higher.")
    extreme = keras.Variable([-1e4, 0.0, 1e4])

    def total() -> tuple[Tensor, Tensor]:
        logits = ops.convert_to_tensor(extreme)
        value = loss.discriminator(logits, logits) + loss.relativistic_generator(logits, logits)
        return value, value

    _require_finite(backend.differentiate(total, [extreme]), "at extreme logits")


def check_gan_penalty(penalty: Any) -> None:
    """Check a GAN penalty: its config and its gradient.

    Args:
        penalty: A registered name or a `GANPenalty`.

    Raises:
        AssertionError: If its config is wrong, it is not a scalar, it is not finite for a constant
            discriminator, or no gradient reaches the discriminator's weights.
    """
    penalty = _check_config(registry.get("gan_penalty", penalty))
    real, fake = _random((3, 4, 2), (3, 4, 2))
    kernel = keras.Variable(0.0)

    def total() -> tuple[Tensor, Tensor]:
        value = penalty(lambda x: ops.sum(ops.tanh(x * kernel), axis=(1, 2)), real, fake, 0)
        return value, value

    _require_finite(backend.differentiate(total, [kernel]), "for a flat discriminator")
    kernel.assign(3.0)
    value, (gradient,) = _numpy(backend.differentiate(total, [kernel]))
    _require(value.shape == (), "The penalty must be a scalar.")
    _require(gradient != 0, "A gradient must reach the discriminator's weights.")


def check_layer(layer: Any, *input_shapes: Shape) -> None:
    """Check a layer's shapes, masks, gradients, mixed precision, config, saving and loading.

    It is also trained for a step under `gpu_conditions`.

    Args:
        layer: A registered name or an instance. The checks run on a copy. An RNN cell is checked
            inside `keras.layers.RNN`.
        *input_shapes: One shape for each argument, with the batch axis. The last input is padded to
            check masks. By default there is one sequence, which for an attention layer follows a
            sequence of queries.

    Raises:
        AssertionError: If any check fails.
    """
    layer = registry.get("layer", layer)
    if hasattr(layer, "state_size") and not isinstance(layer, keras.layers.RNN):
        _check_config(layer)
        layer = keras.layers.RNN(layer)
    attends = isinstance(layer, Attention | AttentionDecoder | CopyAttention)
    shapes = input_shapes or ((_QUERY, _VALUE) if attends else (_VALUE,))
    _check_config(layer)
    saved = keras.saving.serialize_keras_object(layer)
    model = _wrap(saved, shapes)
    copy = model.layers[-1]

    inputs = _random(*shapes)
    output = _numpy(model(inputs))
    promised = model.output.shape[1:]
    sizes = zip(promised, output.shape[1:], strict=True)
    agrees = len(promised) == output.ndim - 1 and all(size in (None, real) for size, real in sizes)
    _require(agrees, f"The layer promises the shape {promised} and gives {output.shape[1:]}.")
    _require(np.isfinite(output).all(), "The output must be finite.")
    _same(model([x[1:2] for x in inputs]), output[1:2], "A row must not depend on other rows.")
    if copy.supports_masking and len(shapes[-1]) == 3:
        _check_masks(model, inputs, output)
    _check_mixed_precision(saved, shapes, model.get_weights(), inputs)

    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.keras"))
        loaded = keras.saving.load_model(Path(folder, "model.keras"))
    _same(loaded.predict(inputs, verbose=0), output, "A loaded model must give the same output.")
    _check_on_gpu(saved, shapes, model.get_weights(), _numpy(inputs), output)


def check_model(make: Callable[[], keras.Model], x: Any, y: Any = None) -> None:
    """Check that a model trains under `gpu_conditions` as it does without them, and then loads.

    Args:
        make: A function that returns a new, compiled model. It is called twice, each time after the
            same seed.
        x: One small batch, as `fit` takes it.
        y: Its targets, if it has any.

    Raises:
        AssertionError: If no loss is logged, a loss differs or is not finite under
            `gpu_conditions`, or the loaded model has other weights.
    """

    def train() -> tuple[keras.Model, dict[str, list[float]]]:
        keras.utils.set_random_seed(0)
        with backend.comparable_noise():
            model = make()
            logs = model.fit(_OneBatch(x, y), epochs=2, verbose=0, shuffle=False).history
        return model, {name: values for name, values in logs.items() if name.endswith("loss")}

    expected = train()[1]
    _require(expected, "`fit` must log a loss.")
    with gpu_conditions(), tempfile.TemporaryDirectory() as folder:
        model, found = train()
        model.save(Path(folder, "model.keras"))
        loaded = keras.saving.load_model(Path(folder, "model.keras"))
    for name, values in expected.items():
        _require(np.isfinite(found[name]).all(), f"`{name}` must be finite on a GPU.")
        _near(found[name], values, f"`{name}` must be the same on a GPU.")
    for ours, theirs in zip(loaded.get_weights(), model.get_weights(), strict=True):
        _same(ours, theirs, "A loaded model must have the same weights.")


def gpu_conditions() -> AbstractContextManager[None]:
    """Simulate on a CPU the constraints that a GPU puts on a model.

    On every backend, matrix products round their float32 operands to TF32. On TensorFlow,
    `jit_compile="auto"` turns XLA on, and an int32 variable is out of XLA's reach: it goes to a
    second logical CPU if there is one, and is refused otherwise.

    Returns:
        A context manager. Create the model inside it.
    """
    return backend.gpu_conditions()


class _OneBatch(keras.utils.PyDataset):
    """Leaves the number of rows unknown to the compiler, as a real data set does."""

    def __init__(self, x: Any, y: Any) -> None:
        super().__init__()
        self.batch = (x,) if y is None else (x, y)

    def __getitem__(self, index: int) -> Nest:
        return self.batch

    def __len__(self) -> int:
        return 1


def _check_on_gpu(
    saved: dict[str, Any],
    shapes: Sequence[Shape],
    weights: list[np.ndarray],
    inputs: list[np.ndarray],
    output: np.ndarray,
) -> None:
    with gpu_conditions():
        model = _wrap(saved, shapes)
        model.set_weights(weights)
        _near(model(inputs), output, "The output must be the same with a GPU's TF32 products.")
        if model.trainable_weights:
            model.compile("sgd", "mse")
            logs = model.fit(_OneBatch(tuple(inputs), 0 * output), verbose=0, shuffle=False).history
            _require_finite((logs["loss"], model.get_weights()), "after a step on a GPU")


def _check_config(plugin: Any) -> Any:
    """Return a copy, made from a config that must hold every argument of the constructor."""
    config = plugin.get_config()
    for name in signature(type(plugin).__init__).parameters:
        _require(name in config or not hasattr(plugin, name), f"`get_config` leaves out {name!r}.")
    copy = type(plugin).from_config(plugin.get_config())
    for name, value in config.items():
        if not isinstance(value, dict):
            _require(copy.get_config()[name] == value, f"`from_config` changes {name!r}.")
    return copy


def _check_masks(model: keras.Model, inputs: list[Tensor], output: np.ndarray) -> None:
    *others, last = inputs
    padded = _numpy(model([*others, ops.pad(last, ((0, 0), (0, 3), (0, 0)))]))
    _same(padded[:, : output.shape[1]], output, "Padding must not change the output.")

    emptied = [*others, ops.concatenate([last[:1] * 0, last[1:]])]
    _same(_numpy(model(emptied))[1:], output[1:], "An empty row must leave the others alone.")
    variables = [keras.Variable(_numpy(x)) for x in emptied]

    def loss() -> tuple[Tensor, Tensor]:
        value = ops.sum(ops.square(model([ops.convert_to_tensor(v) for v in variables])))
        return value, value

    gradients = backend.differentiate(loss, variables + model.trainable_variables)
    _require_finite(gradients, "with a row that is all padding")
    _require(_numpy(gradients[1][len(others)]).any(), "A gradient must reach the input.")


def _check_mixed_precision(
    saved: dict[str, Any], shapes: Sequence[Shape], weights: list[np.ndarray], inputs: list[Tensor]
) -> None:
    def under(policy: str, config: Any) -> Any:
        if isinstance(config, dict):
            return {k: policy if k == "dtype" else under(policy, v) for k, v in config.items()}
        return [under(policy, item) for item in config] if isinstance(config, list) else config

    def total(model: keras.Model, variables: list[keras.Variable]) -> tuple[Tensor, Nest]:
        output = model([ops.convert_to_tensor(variable) for variable in variables])
        return ops.mean(ops.cast(output, "float32")), ()

    for policy in ("mixed_float16", "mixed_bfloat16"):
        model = _wrap(under(policy, saved), shapes)
        model.set_weights(weights)
        large = ops.cast(model([100 * x for x in inputs]), "float32")
        variables = [keras.Variable(_numpy(x)) for x in inputs]
        found = backend.differentiate(
            partial(total, model, variables), variables + model.trainable_variables
        )
        _require_finite((large, found), f"under {policy}")


def _wrap(saved: dict[str, Any], shapes: Sequence[Shape]) -> keras.Model:
    """Make a model of a new layer from a saved config, in which steps of zeros are masked."""
    layer = keras.saving.deserialize_keras_object({**deepcopy(saved), "build_config": None})
    inputs = [keras.Input((None, s[-1]) if len(s) == 3 else s[1:]) for s in shapes]
    masked = [
        keras.layers.Masking()(x) if x.ndim == 3 and layer.supports_masking else x for x in inputs
    ]
    if isinstance(layer, CopyAttention):  # its further slots grow with the padding
        ids = ops.cast(inputs[1][:, :, 0] > 0, "int32")
        return keras.Model(inputs, ops.exp(layer(*masked, ids)[:, :, : layer.vocabulary_size]))
    outputs = layer(*masked)
    return keras.Model(
        inputs,
        outputs[0] if isinstance(layer, TransformerEncoder) and layer.return_mask else outputs,
    )


def _random(*shapes: Shape) -> list[Tensor]:
    generator = np.random.default_rng(0)
    return [ops.convert_to_tensor(generator.normal(size=s).astype("float32")) for s in shapes]


def _numpy(nest: Nest) -> Any:
    return tree.map_structure(ops.convert_to_numpy, nest)


def _require(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _require_finite(nest: Nest, when: str) -> None:
    finite = all(np.isfinite(x).all() for x in tree.flatten(_numpy(nest)))
    _require(finite, f"Output and gradients must be finite, also {when}.")


def _same(actual: Tensor, expected: Tensor, message: str) -> None:
    # A GPU multiplies float32 matrices with 10 bits of mantissa.
    tolerance = 1e-4 if backend.device_name() == "CPU" else 1e-2
    np.testing.assert_allclose(_numpy(actual), expected, tolerance, tolerance, err_msg=message)


def _near(actual: Tensor, expected: Tensor, message: str) -> None:
    np.testing.assert_allclose(_numpy(actual), expected, 2e-2, 2e-2, err_msg=message)
