"""A step of fine-tuning DistilBERT on SST-2's sentences, beside KerasHub's own classifier."""

from collections.abc import Iterator
from typing import Any

from harness import Figure, Setup, apart, compare, in_turns, require

PRESET = "hf://distilbert/distilbert-base-uncased"
_STEPS = 5


def step(setup: Setup) -> Iterator[Figure]:
    require("keras_hub", "tokenizers", setup.sst2)
    for backend in setup.backends:
        ours, peer = apart(backend, _time_steps, setup.sst2)
        yield compare("fine-tuning DistilBERT, a step, ms", "KerasHub", backend, ours, peer, "less")


def _time_steps(path: str) -> list[float]:
    import keras
    import keras_hub

    import keras_attn as ka

    texts, labels = ka.data.read_labelled(path)
    ours = ka.TextClassifier.from_pretrained(PRESET, labels, seed=0)
    theirs = keras_hub.models.TextClassifier.from_preset(PRESET, num_classes=2, preprocessor=None)
    for model in (ours, theirs):
        model.compile(optimizer=keras.optimizers.AdamW(5e-5))
    epoch = ours.batches(texts, labels, 32, buckets=3)
    by_length = sorted(map(epoch.__getitem__, range(len(epoch))), key=lambda x: x[0].shape[1])
    # Batches at even quantiles of length stand for the epoch.
    batches = [by_length[(2 * i + 1) * len(epoch) // (2 * _STEPS)] for i in range(_STEPS)]
    # KerasHub pads every batch to one length. This is the least that cuts no sentence.
    length = by_length[-1][0].shape[1]
    padded = [(ka.data.pad(ids, length), y) for ids, y in batches]
    padded_batches = [({"token_ids": ids, "padding_mask": ids > 0}, y) for ids, y in padded]

    def train(model: Any, data: list[Any]) -> Any:
        return lambda: [model.train_on_batch(*batch) for batch in data]

    times = in_turns(train(ours, batches), train(theirs, padded_batches), budget=0)
    return [1000 * seconds / _STEPS for seconds in times]
