"""Trains tiny models, and stores all that must not depend on the devices.

Usage: cases.py local|processes FOLDER RECIPE FLAGS...

No batch splits evenly by weight, and every data set ends in a short batch. The optimizers are
plain, because Adam would hide a gradient of the wrong size.
"""

import json
import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

from keras_attn_recipes import command
from keras_attn_recipes._runner import training
from keras_attn_recipes._runner.recipe import FOLDER_FORMAT

import keras
import numpy as np
from keras import layers, optimizers

import keras_attn as ka
from keras_attn.layers.vision.minibatch import MinibatchStandardDeviation

QUIET = {"epochs": 2, "shuffle": False, "verbose": 0}


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def translator():
    source, target = ka.data.generate_dates(16)
    target = [text[: 2 + row % 9] for row, text in enumerate(target)]
    tokenizers = [ka.Tokenizer.from_texts(texts, "char") for texts in (source, target)]
    copying = ka.CopyAttention(len(tokenizers[1]), mode="gate", coverage=0.5)
    model = ka.Seq2Seq(*tokenizers, 8, copy=copying, cell="rnn", bidirectional=False, dropout=0.2)
    model.compile(optimizers.SGD(0.5, global_clipnorm=0.3))
    sources, targets = map(
        ka.data.batching.pad, zip(*map(model.encode, source, target), strict=True)
    )
    x, y = (sources, targets[:, :-1]), targets[:, 1:]
    return model, model.fit(x, y, batch_size=5, **QUIET)


def gan():
    dense = [layers.Dense(6, use_bias=False), layers.BatchNormalization(), layers.Dense(2)]
    critic = [layers.Dense(3, "tanh"), MinibatchStandardDeviation(), ka.networks.mlp([6, 1])]
    networks = keras.Sequential(dense), keras.Sequential(critic)
    model = ka.GAN(*networks, 3, discriminator_steps=2, packing=2, average_decay=0.9)
    model.compile(optimizers.SGD(0.1), optimizers.SGD(0.02), penalty="gradient_penalty")
    return model, model.fit(normal(19, 2), batch_size=8, validation_data=(normal(7, 2),), **QUIET)


def glimpse():
    model = ka.RecurrentAttentionModel(3, glimpses=2, size=2, units=8, expected_reward=True)
    model.compile(optimizers.SGD(0.05), jit_compile=True)
    return model, model.fit(normal(11, 6, 6, 1), np.arange(11) % 3, batch_size=5, **QUIET)


def som():
    model, x = ka.SOM((3, 3), seed=0), normal(101, 4)
    x[::7, 1] = np.nan
    model.compile()
    weights = np.arange(101) % 3 + 1.0
    return model, model.fit(
        x, None, 25, sample_weight=weights, validation_data=normal(9, 4), **QUIET
    )


def online_som():
    model = ka.SOM((3, 3), algorithm="online", seed=0)
    model.compile()
    return model, model.fit(normal(21, 4), **QUIET)


def noise():
    """Each row of ones has weights to itself, which so show what a stock layer drew for it."""
    dense = layers.Dense(1, use_bias=False, kernel_initializer="zeros")
    rows = [keras.Input((2, 64)), layers.GaussianDropout(0.5, seed=1), layers.Flatten(), dense]
    model = ka.distributing.adopt(keras.Sequential(rows))
    model.compile(optimizers.SGD(0.001), "mae")
    return model, model.fit(
        np.eye(2)[..., None] * np.ones(64), np.ones(2), verbose=0, shuffle=False
    )


IDS = np.ones((99, 6), "int32")
LARGE = {gan: normal(999, 2), translator: ((IDS, IDS), IDS)}


def use_two_devices():
    if keras.backend.backend() == "jax":
        sys.modules["jax"].config.update("jax_num_cpu_devices", 2)
    else:
        config = sys.modules["tensorflow"].config
        (cpu,) = config.list_physical_devices("CPU")
        config.set_logical_device_configuration(cpu, [config.LogicalDeviceConfiguration()] * 2)


def users_own():
    if keras.backend.backend() == "jax":
        return keras.distribution.DataParallel().scope()
    return sys.modules["tensorflow"].distribute.MirroredStrategy(["CPU:0", "CPU:1"]).scope()


def count_work(model, data):
    """Give a device's operations in a step. An undivided one would match one device too."""
    groups = model.trainable_variables, model.non_trainable_variables, model.optimizer.variables
    state = tuple([v.value for v in group] for group in (*groups, model.metrics_variables))
    step = sys.modules["jax"].jit(model.train_step).lower(state, data).compile()
    return step.cost_analysis()["flops"]


def train_models(folder, name):
    for case in (translator, gan, glimpse, som, online_som, noise):
        keras.utils.set_random_seed(0)
        model, history = case()
        weights = {f"weight {n}": value for n, value in enumerate(model.get_weights())}
        np.savez(folder / f"{case.__name__}-{name}.npz", **weights, **history.history)
        if keras.backend.backend() == "jax" and case in LARGE and "process" not in name:
            work = count_work(model, LARGE[case])
            (folder / f"{case.__name__}-{name}.txt").write_text(str(work))
        if ka.distributing.is_first():
            model.save(folder / f"{case.__name__}-{name}.keras")


def break_runs(folder, process, recipe):
    """Resume a run that only one process has, and then kill the other in a run's second epoch."""
    recipe = [*recipe, "--distribute", "--out"]
    if process == 0:
        (folder / "ahead-0").mkdir()
        (folder / "ahead-0/checkpoint-1.keras").touch()
        settings = {"recipe": recipe[0], "backend": keras.backend.backend(), "epochs": 3}
        settings["format"] = FOLDER_FORMAT
        (folder / "ahead-0/settings.json").write_text(json.dumps(settings))
        (folder / "ahead-0/history.csv").write_text("epoch,loss\n1,1\n")
    try:
        command.main([*recipe, str(folder / f"ahead-{process}"), "--resume"])
    except SystemExit as stop:
        print("exit status", stop.code, file=sys.stderr)

    def die(progress, batch, logs):
        if process == 1 and progress.title.startswith("epoch 2") and np.isfinite(logs["loss"]):
            os.kill(os.getpid(), signal.SIGKILL)

    training.Progress.on_train_batch_end = die
    command.main([*recipe, str(folder / f"run-{process}")])


def main(job, folder, *recipe):
    folder = Path(folder)
    if keras.backend.backend() == "tensorflow":  # optimizing the graphs would be most of the time
        options = {"disable_meta_optimizer": True}
        sys.modules["tensorflow"].config.optimizer.set_experimental_options(options)
    if job == "processes":
        with ka.distribute() as cluster:
            assert cluster[:2] == (2, 2)
            train_models(folder, f"process-{cluster.process}")
            break_runs(folder, cluster.process, recipe)
    use_two_devices()
    for name, scope in (("one", nullcontext), ("devices", users_own)):
        with scope():
            train_models(folder, name)
    command.main([*recipe, "--out", str(folder / "run")])


if __name__ == "__main__":
    main(*sys.argv[1:])
