"""What a GPU imposes, brought about on a CPU: XLA, int32 on the host, TF32, and cuDNN's limits."""

import logging

import keras
import numpy as np
import pytest
from keras import ops

import keras_attn as ka
from helpers import close, gradients_of, lengths_mask, normal, numpy, succeeds
from keras_attn.layers.recurrent import cudnn
from keras_attn.layers.recurrent.encoder import RecurrentEncoder
from tiny_models import CASES, ROWS, TEXTS, WORDS, compiled

BACKEND = keras.backend.backend()


def only_on(*names):
    return pytest.mark.skipif(BACKEND not in names, reason=f"a condition of {' and '.join(names)}")


def two_gaussians():
    rows = np.random.default_rng(0).normal(size=(2000, 4))
    rows[1000:] += 50
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("name", ka.available("model"))
def test_every_model_trains_as_on_a_cpu(name):
    ka.testing.check_model(lambda: compiled(name)[0], *compiled(name)[1])


def test_products_are_rounded_to_ten_bits_and_only_inside():
    a, b = np.full((1, 1), 1 + 2**-12, "float32"), np.full((1, 1), 1 + 2**-9, "float32")
    with ka.testing.gpu_conditions():
        close(ops.matmul(a, b), b, 0)
        close(ops.einsum("ab,cb->ac", a, b), b, 0)
        close(ka.backend.exact_einsum("ab,bc->ac", a, b), a * b, 0)
    assert ka.backend.device_name() != "CPU" or numpy(ops.matmul(a, b)) == a * b


@pytest.mark.parametrize("options", [{}, {"distance": "cosine"}, {"algorithm": "online"}])
@pytest.mark.parametrize("has_gaps", [False, True])
def test_a_map_finds_the_nearest_unit_under_tf32(options, has_gaps):
    rows = two_gaussians()[:: 10 if options.get("algorithm") else 1]
    rows[::7, 0] = np.nan if has_gaps else rows[::7, 0]
    with ka.testing.gpu_conditions():
        som = ka.SOM((20, 20), standardize=True, seed=0, **options)
        som.fit(rows, epochs=3, verbose=0)
        found = np.ravel_multi_index(som.predict(rows).T, (20, 20))
    mean, deviation = np.nanmean(rows, axis=0), np.nanstd(rows, axis=0)
    x, w = ((rows - mean) / deviation)[:, None], (som.codebook.reshape(400, 4) - mean) / deviation
    w = np.where(np.isnan(x), np.nan, w)
    if options.get("distance"):
        x, w = (v / np.sqrt(np.nansum(v * v, axis=-1, keepdims=True)) for v in (x, w))
    squares = np.nansum(np.square(x - w), axis=-1)
    # Float32 itself cannot tell closer units apart. TF32 would be off by 1e-3.
    assert (squares[np.arange(len(rows)), found] - squares.min(axis=1)).max() < 1e-5


def test_the_batch_rule_learns_the_same_map_under_tf32():
    def train():
        som = ka.SOM((4, 4), seed=0)
        som.fit(two_gaussians(), epochs=1, verbose=0)
        return som.codebook

    expected = train()
    with ka.testing.gpu_conditions():
        assert np.abs(train() - expected).max() < 1e-3


@only_on("tensorflow")
def test_the_default_translator_trains_under_xla():
    model = ka.Seq2Seq(WORDS, WORDS, 8)
    model.compile("sgd", jit_compile=True)
    first, second = model.fit(model.batches(TEXTS, TEXTS), epochs=2, verbose=0).history["loss"]
    assert second < first


@keras.saving.register_keras_serializable("users")
class Projected(ka.scores.General):
    """Multiplies a rank-3 query by a matrix, as a user's score may."""

    def project_keys(self, key):
        return key

    def call(self, query, key):
        return ops.einsum("bqd,bkd->bqk", ops.matmul(query, self.kernel), key)


@only_on("tensorflow")
def test_a_users_decoder_and_score_train_under_xla():
    attention = ka.MultiHead(2, score=Projected())
    ka.testing.check_layer(ka.AttentionDecoder(keras.layers.GRUCell(4), attention, "bahdanau"))


@keras.saving.register_keras_serializable("wrong")
class Counting(keras.Layer):
    def build(self, shape):
        self.scale = self.add_weight((), "ones")
        self.count = self.add_weight((), "zeros", "int32", trainable=False)

    def call(self, x):
        self.count.assign_add(1)
        return self.scale * x


@only_on("tensorflow")
def test_a_layer_with_an_int32_variable_is_caught():
    with pytest.raises(Exception, match="Trying to access resource"):
        ka.testing.check_layer(Counting(), (3, 4))


@only_on("tensorflow")
def test_with_one_cpu_an_int32_variable_is_refused_by_name(monkeypatch):
    monkeypatch.setattr("tensorflow.config.list_logical_devices", lambda kind: [])
    with ka.testing.gpu_conditions(), pytest.raises(AssertionError, match="'count' is int32"):
        keras.Variable(0, dtype="int32", name="count")


@keras.saving.register_keras_serializable("wrong")
class Cancelling(keras.Layer):
    def call(self, x):
        return ops.matmul(x + 300, ops.ones((8, 1))) - 2400


def test_a_layer_that_tf32_ruins_is_caught():
    with pytest.raises(AssertionError, match="TF32"):
        ka.testing.check_layer(Cancelling(), (3, 8))


@only_on("tensorflow")
@pytest.mark.parametrize("obstacle", [None, "determinism", "metal", "a layer", "compile"])
def test_inference_leaves_xla_off_wherever_keras_does(obstacle, monkeypatch, request):
    import tensorflow as tf
    from tensorflow.python.framework import config

    if obstacle == "determinism":
        config.enable_op_determinism()
        request.addfinalizer(config.disable_op_determinism)
    if obstacle == "metal":
        monkeypatch.setattr("platform.system", lambda: "Darwin")
        monkeypatch.setattr("platform.processor", lambda: "arm")
        monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: ["GPU"])

    def is_compiled():
        return tf.constant(tf.__internal__.get_enclosing_xla_context() is not None)

    with ka.testing.gpu_conditions():
        model = ka.SOM((2, 2))
        model.map.supports_jit = obstacle != "a layer"
        model.compile(jit_compile=False if obstacle == "compile" else "auto")
        assert bool(ka.backend.compile_inference(is_compiled, model)()) == (obstacle is None)
        is_allowed = obstacle in (None, "compile")
        assert bool(ka.backend.compile_inference(is_compiled, model, loops=True)()) == is_allowed


@only_on("jax")
@pytest.mark.parametrize("length, kernel", [(6, "cudnn"), (5, "xla")])
def test_jax_asks_cudnn_only_for_attention_that_it_takes(length, kernel, monkeypatch, caplog):
    import jax

    asked, attend = [], jax.nn.dot_product_attention

    def strict(query, key, value, *, mask, implementation, **options):
        asked.append(implementation)
        if implementation == "cudnn" and mask.shape[2:] != (query.shape[1], key.shape[1]):
            raise ValueError("Bias must have same seq length as QKV")
        return attend(query, key, value, mask=mask, implementation="xla", **options)

    monkeypatch.setattr("keras.src.backend.jax.nn._can_use_flash_attention", lambda *a, **k: True)
    monkeypatch.setattr(jax.nn, "dot_product_attention", strict)
    layer = ka.SelfAttention(2, dtype="mixed_bfloat16")
    x, mask = ops.convert_to_tensor(normal(2, length, 16)), lengths_mask([length, 2], length)
    with caplog.at_level(logging.ERROR):
        layer(x, mask=mask)
        ka.backend.input_gradient(lambda x: ops.sum(ops.cast(layer(x, mask=mask), "float32")), x)
    assert asked == [kernel, "xla"] and not caplog.records  # cuDNN has no second derivative


@pytest.mark.once
@pytest.mark.slow
def test_tensorflow_sees_no_gpu_while_it_reads_for_another_backend(store_tfds):
    builder = store_tfds("words", lambda tfds: {"text": tfds.features.Text()}, {"text": ["a"]})
    script = f"""
import tensorflow as tf, keras_attn as ka
from tensorflow.python.eager import context
card = context.PhysicalDevice("/physical_device:GPU:0", "GPU")
tf.config.list_physical_devices()
context.context()._physical_devices.append(card)
context.context()._visible_device_list.append(card)
assert tf.config.get_visible_devices("GPU")
assert ka.data.read_corpus("tfds:{builder.data_dir}") == ["a"]
assert not tf.config.get_visible_devices("GPU")
"""
    succeeds("-c", script, KERAS_BACKEND="torch")


@pytest.fixture
def kernel_calls(monkeypatch):
    """Stand Keras' own loop in for cuDNN's kernel, and count its calls."""
    calls, stock, run = [], cudnn._stock_layer, cudnn._run

    def any_kernel(cell):
        layer = stock(cell)
        layer.use_cudnn = False
        return layer

    monkeypatch.setattr(cudnn, "_stock_layer", any_kernel)
    monkeypatch.setattr(cudnn, "_run", lambda *args: calls.append(1) or run(*args))
    monkeypatch.setattr(ka.backend, "can_use_cudnn", ka.backend._shared.cudnn_is_allowed)
    return calls


@pytest.mark.parametrize("cell, policy", [("lstm", "float32"), ("gru", "mixed_bfloat16")])
def test_an_encoder_gives_the_same_with_a_kernel_that_takes_no_mask(cell, policy, kernel_calls):
    encoder = RecurrentEncoder(3, cell, 2, True, True, 0.0, seed=0, dtype=policy)
    encoder.build((None, None, 4))
    masks = [[1, 1, 1, 1], [1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 1, 0], [0, 0, 0, 0]]
    x, mask = normal(5, 4, 4), np.array(masks, bool)

    def results():
        def outputs():
            return [ops.cast(y, "float32") for y in encoder(x, mask=mask)[0]]

        def loss():
            return sum(ops.sum(ops.multiply(y, normal(*y.shape))) for y in outputs())

        return [*numpy(outputs()), *gradients_of(loss, encoder.trainable_variables)]

    kernel_calls.clear()
    with ka.backend.without_cudnn():
        expected = results()
    assert not kernel_calls
    for found, wanted in zip(results(), expected, strict=True):
        error = np.linalg.norm(found - wanted) / np.linalg.norm(wanted)
        assert error < (1e-2 if policy == "float32" else 0.2)
    assert len(kernel_calls) == 8


@pytest.mark.skipif(not ka.backend.can_use_cudnn(), reason="needs a GPU")
@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_an_encoder_uses_the_real_kernel_and_gives_the_same(cell):
    encoder = RecurrentEncoder(8, cell, 1, True, False, 0.0, seed=0)
    encoder.build((None, None, 8))
    x, mask = normal(5, 20, 8), lengths_mask([20, 13, 7, 1, 0], 20)
    with ka.backend.without_cudnn():
        expected = encoder(x, mask=mask)[0]
    assert encoder._kernels
    for found, wanted in zip(encoder(x, mask=mask)[0], expected, strict=True):
        close(found, wanted)


def test_a_kernel_that_gives_no_gradient_is_not_used(kernel_calls, monkeypatch):
    run = cudnn._run
    monkeypatch.setattr(cudnn, "_run", lambda *a: 0.5 * (y := run(*a)) + 0.5 * ops.stop_gradient(y))
    with pytest.warns(UserWarning, match="a slower loop is used"):
        model = ka.LanguageModel(WORDS, 4)
    kernel_calls.clear()
    assert np.isfinite(model.perplexity(TEXTS[:1])) and not kernel_calls


@pytest.mark.slow
def test_a_model_that_uses_the_kernel_trains_and_keeps_its_saved_weights(kernel_calls, request):
    file = request.config.rootpath / "tests/promises/saved/model-text_classifier.keras"
    with ka.backend.without_cudnn():
        plain = ka.load_model(file)
        expected = plain.probabilities(TEXTS)
    model = ka.load_model(file)
    kernel_calls.clear()
    close(model.probabilities(TEXTS), expected)
    assert kernel_calls and len(model.weights) == len(plain.weights)
    model, data = compiled("text_classifier")  # adversarial, so it has a gradient of a gradient
    first, second = model.fit(*data, epochs=2, verbose=0).history["loss"]
    assert second < first


@only_on("tensorflow")
@pytest.mark.parametrize("name", ["vae", "text_classifier"])
def test_a_model_of_16_bits_is_exported_to_onnx_in_32(name, tmp_path):
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = CASES[name].make()
    model.export(tmp_path / "model.onnx", "onnx", verbose=False)
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "model.onnx")
    inputs = {"latents": ROWS[:, :2]} if name == "vae" else model.to_inputs(TEXTS)
    expected = model.predict(*inputs.values(), verbose=0).astype("float32")
    close(session.run(None, inputs)[0], expected, 0.05)
    assert model.compute_dtype == "bfloat16" == keras.config.dtype_policy().compute_dtype


def test_a_users_model_is_copied_in_float32():
    keras.config.set_dtype_policy("mixed_bfloat16")
    model = keras.Sequential([keras.Input((None, 8)), ka.LuongAttention(), keras.layers.Dense(2)])
    copy, x = ka.as_float32(model), normal(2, 3, 8)
    assert {layer.compute_dtype for layer in copy._flatten_layers()} == {"float32"}
    close(copy(x), ops.cast(model(x), "float32"), 0.05)


def test_comparable_noise_is_still_noise():
    with ka.backend.comparable_noise():
        first, second = (numpy(keras.random.normal((100, 100), seed=seed)) for seed in (1, 2))
        dropped = numpy(keras.random.dropout(ops.ones((100, 100)), 0.25, seed=0))
    products = [first * second, first[1:] * first[:-1], first[:, 1:] * first[:, :-1]]
    assert np.abs([first.mean(), first.std() - 1, *map(np.mean, products)]).max() < 0.04
    assert abs(np.mean(dropped == 0) - 0.25) < 0.02 and abs(dropped.mean() - 1) < 0.03
