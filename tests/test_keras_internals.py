"""Each of Keras' private attributes that `backend/` touches still does what it is relied on for."""

import ast
import sys
from functools import partial
from pathlib import Path
from unittest.mock import Mock, patch

import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close
from keras_attn.backend import keras_internals

X = np.ones((4, 2), "float32")


def only_on(backend):
    return pytest.mark.skipif(keras.backend.backend() != backend, reason=f"{backend}'s own")


@pytest.fixture
def model():
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(2), keras.layers.Dropout(0.5)])
    model.compile("sgd", "mse")
    return model


def test_flatten_layers(model):
    dense = keras.layers.Dense(1)
    wrapper = keras.layers.TimeDistributed(keras.layers.TimeDistributed(dense))
    assert keras_internals.sublayers(wrapper) == [wrapper.layer, dense]
    assert keras_internals.sublayers(wrapper, recursive=False) == [wrapper.layer]


def test_seed_generator_state(model):
    (state,) = keras_internals.random_states(model)
    assert state is model.layers[-1].seed_generator.state


def test_get_variable_index(model):
    model.optimizer.build(weights := model.trainable_variables)
    assert [keras_internals.variable_index(model.optimizer, x) for x in weights] == [0, 1]


def test_use_cached_eval_dataset(model):
    with patch.object(model, "evaluate", wraps=model.evaluate) as evaluate:
        model.fit(X, X, validation_data=(X, X), verbose=0)
        model.evaluate(X, X, verbose=0)
    calls = [keras_internals.is_called_by_fit(call.kwargs) for call in evaluate.call_args_list]
    assert calls == [True, False]


def test_initial_epoch(model, tmp_path):
    backup = keras.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False)
    hooks = keras.callbacks.CallbackList([backup], model=model)
    assert keras_internals.begin_training(model, hooks) is None
    model.fit(X, X, epochs=2, callbacks=[backup], verbose=0)
    assert keras_internals.begin_training(model, hooks) == 2


def test_direction(model):
    score = keras.metrics.MeanSquaredError("score")
    keras_internals.copy_direction(keras.metrics.AUC(), score)
    model.compile("sgd", "mse", metrics=[score])
    stopping = keras.callbacks.EarlyStopping("score")
    model.fit(X, X, callbacks=[stopping], verbose=0)
    assert stopping.monitor_op(2, 1)


def test_fn():
    wrapper = keras.metrics.MeanMetricWrapper(keras.metrics.mean_squared_error)
    assert keras_internals.unwrap_metric(wrapper) is keras.metrics.mean_squared_error


@pytest.mark.parametrize(
    "kind", [keras.metrics.AUC, keras.metrics.BinaryCrossentropy, keras.losses.BinaryCrossentropy]
)
def test_from_logits(kind):
    assert keras_internals.takes_logits(kind(from_logits=True))
    assert not keras_internals.takes_logits(kind())


def test_jit_compile():
    model = keras.Model()
    model._jit_compile = "marked"
    assert model.jit_compile == "marked"


def test_resolve_auto_jit_compile(model):
    with patch.object(keras.Model, "_resolve_auto_jit_compile", return_value=False) as resolve:
        model.compile("sgd", "mse", jit_compile="auto")
    assert resolve.called


@only_on("tensorflow")
def test_compute_loss(model):
    model._compute_loss = lambda **kwargs: 7 + 0 * model.compute_loss(**kwargs)
    assert model.evaluate(X, X, verbose=0) == 7


def test_losses():
    layer = keras.Layer()
    own = vars(layer)["_losses"] = []
    layer.add_loss(keras.ops.ones(()))
    close(own, [1])


@only_on("tensorflow")
def test_distribute_strategy(model):
    model._distribute_strategy = strategy = Mock(wraps=model.distribute_strategy)
    model.fit(X, X, verbose=0)
    assert strategy.run.called and strategy.experimental_distribute_dataset.called


@only_on("tensorflow")
def test_all_reduce_sum_gradients(model):
    model.optimizer._all_reduce_sum_gradients = reduce = Mock(side_effect=list)
    model.fit(X, X, verbose=0)
    assert reduce.called


@only_on("jax")
def test_jax_state_synced(model):
    seen = []
    note = keras.callbacks.LambdaCallback()
    note.on_train_batch_begin = lambda *_, **__: seen.append(model._jax_state_synced)
    model.fit(X, X, batch_size=2, callbacks=[note], verbose=0)
    assert seen == [True, False] and model._jax_state_synced


@only_on("torch")
def test_transpose_spatial_inputs():
    from keras.src.backend.torch import nn

    images, usual = keras.random.normal((2, 5, 6, 3)), nn._transpose_spatial_inputs
    if tuple(map(int, keras.version().split(".")[:2])) >= (3, 15):  # 3.12 makes no copy
        assert usual(images).data_ptr() != images.data_ptr()  # or the view is needless
    for layer in (keras.layers.Conv2D(2, 4, 2, "same"), keras.layers.Conv2DTranspose(2, 3, 2)):
        close(ka.backend.without_gradients(partial(layer, images)), layer(images))
    view = ka.backend.without_gradients(lambda: nn._transpose_spatial_inputs(images))
    assert view.data_ptr() == images.data_ptr() and nn._transpose_spatial_inputs is usual


@only_on("torch")
@pytest.mark.parametrize("shape", [(2, 5, 6, 4), (2, 19, 20, 4)])
@pytest.mark.parametrize(
    "kind, arguments",
    [
        ("Conv2D", (3, 4, 2, "same")),
        ("Conv2D", (1, 3, 1, "same")),
        ("Conv2D", (3, (4, 1), (1, 3), "same")),
        ("Conv2D", (3, (2, 3), 2, "valid")),
        ("Conv2D", (3, 3, 1, "same", "channels_first")),
        ("Conv2D", (3, 3, 1, "same", None, 2)),
        ("Conv2D", (2, 3, 1, "same", None, 1, 2)),
        ("Conv2DTranspose", (1, 4, 2, "same")),
        ("Conv2DTranspose", (3, 4, 2, "same")),
        ("Conv2DTranspose", (3, 4, 2, "valid")),
    ],
)
def test_direct_convolutions_give_keras_outputs_and_gradients(shape, kind, arguments):
    from keras.src.backend.torch import nn

    images, layer = keras.random.normal(shape, seed=0), getattr(keras.layers, kind)(*arguments)
    layer.build(shape)

    def loss_and_extras():
        slopes = ka.backend.input_gradient(lambda x: layer(x).sin().sum(), images)
        return [(slopes**2).mean()], [layer(images), slopes, keras.ops.array(nn.conv is usual)]

    usual = nn.conv
    (loss,), expected = loss_and_extras()
    loss.backward()
    found, (gradients,) = ka.backend.differentiate_each(loss_and_extras, [layer.weights])
    assert expected.pop() and not found.pop() and nn.conv is usual
    expected += [weight.value.grad for weight in layer.weights]
    for ours, theirs in zip(found + gradients, expected, strict=True):
        close(ours, theirs, 1e-4)


@only_on("torch")
@pytest.mark.parametrize(
    "shape, kind, arguments",
    [
        ((96, 400), "Dense", {"units": 300}),
        ((6, 17, 400), "Dense", {"units": 300}),
        ((2100, 4100), "Dense", {"units": 1}),
        ((2, 8, 8, 96), "Conv2D", {"filters": 100, "kernel_size": 3, "padding": "same"}),
        ((3, 5, 6, 4), "BatchNormalization", {}),
        ((3, 5, 6, 4), "BatchNormalization", {"axis": 1, "center": False}),
        ((3, 5), "BatchNormalization", {"scale": False}),
    ],
)
def test_direct_products_and_normalization_give_keras_gradients(shape, kind, arguments):
    inputs, layer = (
        keras.random.normal(shape, 0.5, seed=0),
        getattr(keras.layers, kind)(**arguments),
    )
    layer.build(shape)
    call = partial(layer, training=True)

    def loss_and_extras():
        slopes = ka.backend.input_gradient(lambda x: call(x).sin().sum(), inputs)
        return [(slopes**2).mean() + call(inputs).mean()], [call(inputs), slopes]

    (loss,), expected = loss_and_extras()
    loss.backward()
    expected += [weight.value.grad for weight in layer.trainable_weights]
    found, (gradients,) = ka.backend.differentiate_each(loss_and_extras, [layer.trainable_weights])
    for ours, theirs in zip(found + gradients, expected, strict=True):
        close(ours, theirs, 1e-4)


@only_on("torch")
def test_onednn_makes_only_the_products_that_are_needed(monkeypatch):
    import torch

    from keras_attn.backend import _torch_products

    if ka.backend.device_name() != "CPU":
        pytest.skip("oneDNN serves only a CPU")
    if not _torch_products.HAS_ONEDNN_PRODUCTS:
        assert torch.backends.cpu.get_cpu_capability() != "AVX512"  # or PyTorch has dropped a name
        pytest.skip("this processor has no AVX-512")
    spy = Mock(side_effect=torch.ops.mkldnn._linear_pointwise)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", spy)
    first, second = (keras.layers.Dense(256) for _ in range(2))
    inputs = keras.ops.ones((256, 256))

    def loss():
        return second(first(inputs)).sum(), ()

    loss()
    assert not spy.called
    ka.backend.differentiate(loss, first.weights)
    assert spy.call_count == 4  # two forward, the second layer's input, and the first one's kernel
    with ka.backend.gpu_conditions():  # which rounds only PyTorch's own products
        ka.backend.differentiate(loss, first.weights)
    assert spy.call_count == 4


@only_on("tensorflow")
def test_get_tf_dataset():
    from keras.src.trainers.data_adapters import get_data_adapter

    adapter = get_data_adapter(ka.data.SampleBatches(np.zeros((4, 2), "float32"), None, 2))
    with ka.backend.prompt_epochs():
        assert adapter.get_tf_dataset().options().autotune.enabled is False
    assert adapter.get_tf_dataset().options().autotune.enabled is None


def private_names(path):
    """Find the names with one underscore that a file uses as attributes, or in strings."""
    for node in ast.walk(ast.parse(path.read_text())):
        is_own = getattr(getattr(node, "value", None), "id", None) == "self"
        if is_own and {"data", "recipes"} & {*path.parts[-3:]}:  # which hold no Keras layer
            continue
        name = node.attr if isinstance(node, ast.Attribute) else getattr(node, "value", None)
        if isinstance(name, str) and name.startswith("_") and not name.startswith("__"):
            yield name


@pytest.mark.once
def test_only_the_backend_touches_them_and_each_has_a_test(model):
    wrapper = keras.metrics.MeanMetricWrapper(keras.metrics.mean_squared_error)
    owners = model, model.layers[0], model.optimizer, wrapper, keras.metrics.AUC()
    model.fit(X, X, verbose=0)
    keras_own = {name for owner in owners for name in dir(owner)}
    keras_own |= {"_use_cached_eval_dataset", "_jax_state_synced", "_all_reduce_sum_gradients"}
    package = Path(ka.__file__).parent
    for path in (*package.rglob("*.py"), *package.with_name("recipes").rglob("*.py")):
        for name in keras_own.intersection(private_names(path)):
            assert path.is_relative_to(package / "backend"), f"{path} touches {name}"
            assert f"test{name}" in globals(), f"{name} has no test"


def test_set_random_seed_is_keras_own_but_imports_nothing(monkeypatch):
    from keras.src.utils import module_utils

    draws = []
    for seed_all in (keras.utils.set_random_seed, keras_internals.set_random_seed):
        seed_all(3)
        draws.append([np.random.rand(), float(keras.initializers.RandomNormal()(()))])
    assert draws[0] == draws[1]
    monkeypatch.delitem(sys.modules, "tensorflow", raising=False)
    lazy = module_utils.tensorflow
    monkeypatch.setitem(vars(lazy), "initialize", Mock(side_effect=AssertionError))
    for name in ("module", "_available"):
        monkeypatch.setitem(vars(lazy), name, None)
    keras_internals.set_random_seed(3)
    assert lazy._available is None
