"""Every model with each of Keras' arguments: it works, or it is refused with the reason."""

import keras
import numpy as np
import pytest
from keras import callbacks

import keras_attn as ka
from helpers import close
from tiny_models import CASES, compiled

LABELLERS = {"text_classifier", "tagger"}
WRITERS = {"seq2seq", "captioner", "language_model"}
GANS, VAES, MAPS = {"gan", "cgan", "tabular_gan"}, {"vae", "cvae"}, {"som", "competitive_learning"}

# Each argument, the models that refuse it, and words of their reason. It works for all others.
REFUSED = {
    "loss": [
        (GANS, "Unknown gan_loss"),
        (MAPS, "logs its own loss"),
        ({"recurrent_attention"}, "its rewards and its baseline"),
    ],
    "metrics": [(GANS, "no targets"), (MAPS | {"deep_som"}, "no targets")],
    "class_weight": [
        (WRITERS | {"deep_som", "forecaster"}, "does not predict classes"),
        (GANS | VAES, "repeat them"),
        (MAPS, "learns without classes"),
    ],
    "sample_weight": [(GANS | VAES, "repeat them"), ({"deep_som"}, "no sample weights")],
    "validation_split": [],
    "quantize": [({"gan"}, "moving average"), (MAPS, "no dense layer")],
    "learning_rate_callbacks": [(MAPS, "learns without one")],
    "stopping_callbacks": [],
    "saving_callbacks": [],
}


def loss_name(model):
    return "generator_loss" if isinstance(model, ka.GAN | ka.CGAN | ka.TabularGAN) else "loss"


def first_loss(name, prepare=lambda model: None, **options):
    model, data = compiled(name)
    prepare(model)
    return model.fit(*data, epochs=1, verbose=0, shuffle=False, **options).history["loss"][0]


def rows_of(name):
    return len(keras.tree.flatten(compiled(name)[1])[0])


def loss(name):
    given = "mae" if name in VAES | {"deep_som"} else "categorical_hinge"
    given = "mse" if name == "forecaster" else given
    found = first_loss(name, lambda model: model.compile(loss=given))
    assert np.isfinite(found) and abs(found - first_loss(name)) > 1e-3


def metrics(name):
    model, data = compiled(name)
    model.compile(metrics=["mean_absolute_error"])
    model.fit(*data, verbose=0)
    model.save("model.keras")
    for each in (model, ka.load_model("model.keras")):
        # Against log-probabilities or ids, it would be above 1.
        assert 0 < each.evaluate(*data, verbose=0, return_dict=True)["mean_absolute_error"] < 1


def class_weight(name):
    count = len(getattr(compiled(name)[0], "tags", "ab"))
    close(first_loss(name, class_weight=dict.fromkeys(range(count), 3)), 3 * first_loss(name), 1e-4)


def sample_weight(name):
    count = rows_of(name)
    early = np.arange(count) < count // 2
    first, second = (first_loss(name, sample_weight=1.0 * half) for half in (early, ~early))
    assert abs(first - second) > 1e-5
    if name not in MAPS | {"captioner"}:  # whose doubly stochastic penalty has no weight
        close(first + second, first_loss(name), 1e-4)


def validation_split(name):
    model, data = compiled(name)
    logs = model.fit(*data, epochs=1, validation_split=0.25, verbose=0).history
    held = keras.tree.map_structure(lambda x: x[len(x) * 3 // 4 :], data)
    found = logs[f"val_{loss_name(model)}"][0]
    if name in GANS | VAES:  # each evaluation draws new noise
        assert np.isfinite(found)
    else:
        close(found, model.evaluate(*held, verbose=0, return_dict=True)["loss"], 1e-4)


def quantize(name):
    model, data = compiled(name)
    model.fit(*data, verbose=0)
    CASES[name].use(model)  # compiles it with the weights that are about to go
    model.quantize("int8")
    assert "int8" in {weight.dtype for weight in model.weights}
    model.save("model.keras")
    loaded = keras.saving.load_model("model.keras")
    assert [w.dtype for w in loaded.weights] == [w.dtype for w in model.weights]
    for ours, theirs in zip(loaded.get_weights(), model.get_weights(), strict=True):
        close(ours, theirs, 0)
    np.testing.assert_array_equal(CASES[name].use(loaded), CASES[name].use(model))


def learning_rate_callbacks(name):
    model, data = compiled(name)
    before = [np.array(weight.numpy()) for weight in model.trainable_weights]
    model.fit(*data, verbose=0, callbacks=[callbacks.LearningRateScheduler(lambda *_: 0.0)])
    for weight, old in zip(model.trainable_weights, before, strict=True):
        close(weight, old, 0)
    model.optimizer.learning_rate = 0.1
    plateau = callbacks.ReduceLROnPlateau(loss_name(model), 0.5, patience=1, min_delta=1e9)
    model.fit(*data, epochs=2, verbose=0, callbacks=[plateau])
    close(model.optimizer.learning_rate, 0.05)


def stopping_callbacks(name):
    model, data = compiled(name)
    early = callbacks.EarlyStopping(loss_name(model), 1e9, patience=1, restore_best_weights=True)
    kept = []
    keep = callbacks.LambdaCallback(on_epoch_end=lambda *_: kept.append(model.get_weights()))
    model.fit(*data, epochs=5, verbose=0, callbacks=[callbacks.TerminateOnNaN(), early, keep])
    assert len(kept) == 2
    for weight, best in zip(model.get_weights(), kept[0], strict=True):
        close(weight, best, 0)


def saving_callbacks(name):
    def interrupt(epoch, logs):
        if epoch == 1:
            raise KeyboardInterrupt

    model, data = compiled(name)
    with pytest.raises(KeyboardInterrupt):
        stop = callbacks.LambdaCallback(on_epoch_begin=interrupt)
        model.fit(
            *data, epochs=2, verbose=0, callbacks=[callbacks.BackupAndRestore("backup"), stop]
        )
    model, data = compiled(name)
    saving = [
        callbacks.BackupAndRestore("backup"),
        callbacks.ModelCheckpoint("best.keras", loss_name(model), save_best_only=True),
        callbacks.CSVLogger("log.csv"),
    ]
    assert model.fit(*data, epochs=2, verbose=0, callbacks=saving).epoch == [1]
    for ours, saved in zip(model.weights, ka.load_model("best.keras").weights, strict=True):
        close(ours, saved, 0)
    assert loss_name(model) in np.genfromtxt("log.csv", delimiter=",", names=True).dtype.names


def cases():
    """Compiling is slow, so the backends that do it take each argument with one model."""
    for row, argument in enumerate(REFUSED):
        for column, name in enumerate(ka.available("model")):
            is_sampled = (column - 2 * row) % len(CASES) == 0
            marks = [pytest.mark.slow] + [pytest.mark.once] * (not is_sampled)
            yield pytest.param(argument, name, marks=marks)


@pytest.mark.filterwarnings("ignore:Layer .* does not have a `quantize`")
@pytest.mark.parametrize("argument, name", [*cases()])
def test_an_argument_works_or_is_refused(argument, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if reasons := [reason for names, reason in REFUSED[argument] if name in names]:
        with pytest.raises(ka.InputError, match=reasons[0]):
            globals()[argument](name)
    else:
        globals()[argument](name)
