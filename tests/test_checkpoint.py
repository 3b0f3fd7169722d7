"""`ka.callbacks.Checkpoint` resumes a Python user's `fit` exactly."""

import keras
import pytest

import keras_attn as ka
from helpers import close
from tiny_models import LABELS, TEXTS, WORDS


def start(folder, monitor="loss", learning_rate=0.01):
    keras.utils.set_random_seed(0)
    model = ka.TextClassifier(WORDS, set(LABELS), 2, None, bidirectional=False, dropout=0.3, seed=0)
    model.compile(keras.optimizers.Adam(learning_rate))
    return (
        model,
        model.batches(TEXTS, LABELS, 8, buckets=1),
        ka.callbacks.Checkpoint(folder, monitor),
    )


def train(folder, epochs, **options):
    model, batches, checkpoint = start(folder, **options)
    done = checkpoint.restore(model, batches)
    fit = {"initial_epoch": done, "shuffle": False, "callbacks": [checkpoint], "verbose": 0}
    model.fit(batches, epochs=epochs, **fit)
    return model, checkpoint


def test_a_resumed_run_ends_as_an_unbroken_one(tmp_path):
    unbroken, whole = train(tmp_path / "unbroken", 3)
    train(tmp_path / "run", 1)
    resumed, checkpoint = train(tmp_path / "run", 3)
    for ours, theirs in zip(resumed.weights, unbroken.weights, strict=True):
        close(ours, theirs, 0)
    assert checkpoint.history == whole.history
    assert [file.name for file in (tmp_path / "run").glob("check*")] == ["checkpoint-3.keras"]


@pytest.mark.once
@pytest.mark.parametrize("mode, best", [("auto", 2), ("max", 3)])
def test_the_best_epoch_is_kept(mode, best, tmp_path):
    model, checkpoint = start(tmp_path)[0], ka.callbacks.Checkpoint(tmp_path, "val_loss", mode)
    checkpoint.set_model(model)
    for epoch, loss in enumerate([0.5, 0.2, 0.9, 0.3]):
        model.head.bias.assign([epoch + 1, 0])
        checkpoint.on_epoch_end(epoch, {"loss": 1.0, "val_loss": loss})
    assert checkpoint.best["epoch"] == best
    close(ka.load_model(tmp_path / "model.keras").head.bias, [best, 0])


@pytest.mark.once
def test_an_epoch_whose_monitor_is_nan_is_not_the_best(tmp_path):
    model, checkpoint = start(tmp_path)[0], ka.callbacks.Checkpoint(tmp_path, "val_loss")
    checkpoint.set_model(model)
    for epoch, loss in enumerate([float("nan"), 0.2, 0.9]):
        checkpoint.on_epoch_end(epoch, {"loss": 1.0, "val_loss": loss})
    assert checkpoint.best["epoch"] == 2


@pytest.mark.once
def test_an_earlier_run_is_not_overwritten(tmp_path):
    train(tmp_path, 1)
    model, batches, checkpoint = start(tmp_path)
    with pytest.raises(ka.InputError, match="holds 1 epochs, and `fit` would start after 0"):
        model.fit(batches, callbacks=[checkpoint], verbose=0)


@pytest.mark.once
def test_a_users_own_file_is_not_replaced(tmp_path):
    (tmp_path / "model.keras").write_text("mine")
    with pytest.raises(ka.InputError, match="was not written by this run"):
        train(tmp_path, 1)
    assert (tmp_path / "model.keras").read_text() == "mine"


@pytest.mark.once
def test_an_unknown_monitor_and_a_diverged_loss_are_refused(tmp_path):
    with pytest.raises(ka.InputError, match="`monitor` names 'val_loss', but the logs are"):
        train(tmp_path, 1, monitor="val_loss")
    with pytest.raises(ka.InputError, match="NaN or infinite in epoch 1"):
        train(tmp_path, 1, learning_rate=float("inf"))
    assert not (tmp_path / "model.keras").exists()


@pytest.mark.once
@pytest.mark.parametrize(
    "change, message",
    [
        ({"labels": sorted(set(LABELS), reverse=True)}, "differs in its `labels`"),
        ({"tokenizer": ka.Tokenizer.from_texts(["other words"])}, "differs in its `tokenizer`"),
        ({"units": 3}, "other layers, sizes or optimizer"),
    ],
)
def test_another_model_is_not_restored(change, message, tmp_path):
    train(tmp_path, 1)
    same = {"tokenizer": WORDS, "labels": set(LABELS), "units": 2, "attention": None}
    with pytest.raises(ka.InputError, match=message):
        other = ka.TextClassifier(**same | change, bidirectional=False)
        ka.callbacks.Checkpoint(tmp_path).restore(other)


@pytest.mark.once
def test_an_unbuilt_model_is_refused_before_the_first_run(tmp_path):
    with pytest.raises(ka.InputError, match="call `adapt` on a map"):
        ka.callbacks.Checkpoint(tmp_path).restore(ka.SOM((2, 2)))
