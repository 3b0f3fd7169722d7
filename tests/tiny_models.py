"""A tiny case of every layer and model in the registry: how to make it, train it and use it."""

from collections.abc import Callable
from typing import NamedTuple

import keras
import numpy as np
import pandas as pd

import keras_attn as ka
from keras_attn import networks

SENTENCES, TAGS, LABELS = ka.data.generate_reviews(16)
TEXTS = [*map(" ".join, SENTENCES)]
WORDS = ka.Tokenizer.from_texts(TEXTS)
IMAGES = np.random.default_rng(0).random((16, 8, 8, 2), "float32")
ROWS, CLASSES = IMAGES[:, 0, :, 0], np.arange(16) % 2
FRAME = pd.DataFrame({"size": ROWS[:, 0], "kind": [*"abcd"] * 4})
SERIES = ka.data.generate_sales(21).assign(rain=lambda x: x["rain"].mask(x.index == 4))
CONDITION = networks.Classes(2)

LAYER_ARGUMENTS = {
    "som": lambda: {"shape": (2, 3), "lattice": "hexagonal"},
    "glimpse_sensor": lambda: {"size": 2, "scales": 2},
    "glimpse_network": lambda: {"size": 3, "units": 4},
    "crf": lambda: {"tags": ["O", "B-X", "I-X", "B-Y"]},
    "copy_attention": lambda: {"vocabulary_size": 3},
    "ntm_cell": lambda: {"units": 4, "memory_shape": (5, 3), "write_heads": 2},
    "multi_head": lambda: {"num_heads": 2, "score": "general"},
    "transformer_encoder": lambda: {"num_layers": 1, "units": 4, "num_heads": 2},
    "transformer_decoder": lambda: {"num_layers": 1, "units": 8, "num_heads": 2},
    "attention_decoder": lambda: {
        "cell": keras.layers.LSTMCell(4),
        "attention": ka.LuongAttention(),
    },
}


class Case(NamedTuple):
    make: Callable
    data: Callable  # from the model to the arguments of `fit`, which make one batch
    use: Callable  # from the model to numbers or strings


def images(condition=None):
    shape = IMAGES.shape[1:]
    generator = networks.dcgan_generator(shape, 4, condition, filters=4)
    return generator, networks.dcgan_discriminator(shape, condition, filters=4)


def two_stages():
    x = keras.Input((None, None, 3))
    first = keras.layers.Conv2D(2, 3, 2, activation="relu")(x)
    return keras.Model(x, [first, keras.layers.Conv2D(2, 3, 2)(first)])


def photo_gan():
    shape, words = (18, 20, 3), networks.Sentence(4)
    attention = {"self_attention": True, "word_attention": True}
    generator = networks.fastgan_generator(shape, 2, words, filters=4, **attention)
    plain = networks.dcgan_discriminator(shape, words, filters=1)
    return ka.CGAN(
        generator, networks.projected_discriminator(plain, two_stages(), words, filters=1), 2
    )


def coders(condition=None):
    encoder = networks.gaussian_encoder([8], 2, condition, widths=[8])
    return encoder, networks.mlp_generator([8], 2, condition, widths=[8])


def texts(*columns):
    return lambda model: model.batches(*columns, buckets=1)[0]


CASES = {
    "seq2seq": Case(
        lambda: ka.Seq2Seq(WORDS, WORDS, 8, "local_p", copy=True, residual=True, cell="gru"),
        texts(TEXTS, TEXTS),
        lambda model: [best[0].score for best in model.n_best(TEXTS[:1], 2, max_length=2)],
    ),
    "captioner": Case(
        lambda: ka.Captioner(WORDS, 8),
        texts(IMAGES, TEXTS),
        lambda model: model.caption(IMAGES[:1], max_length=2),
    ),
    "language_model": Case(
        lambda: ka.LanguageModel(WORDS, 8, ka.SelfAttention(2)),
        texts(TEXTS),
        lambda model: model.generate(["the"], max_length=2, seed=0),
    ),
    "text_classifier": Case(
        lambda: ka.TextClassifier(WORDS, sorted({*LABELS}), 8, adversarial=0.1),
        texts(TEXTS, LABELS),
        lambda model: model.classify(TEXTS[:1]),
    ),
    "tagger": Case(
        lambda: ka.Tagger(WORDS, sorted({*np.hstack(TAGS)}), 8, character_units=4, word_dropout=0),
        texts(SENTENCES, TAGS),
        lambda model: model.tag(SENTENCES[:1]),
    ),
    "recurrent_attention": Case(
        lambda: ka.RecurrentAttentionModel(2, 2, 3, units=8, expected_reward=True),
        lambda model: (IMAGES, CLASSES),
        lambda model: model.glimpse_path(IMAGES),
    ),
    "forecaster": Case(
        lambda: ka.Forecaster.from_frame(SERIES, 3, known="promotion", context=6, units=4),
        lambda model: model.batches(SERIES, 16, shuffle=False)[0],
        lambda model: model.forecast(SERIES[:-3], SERIES[-3:]).iloc[:, 1:].to_numpy(),
    ),
    "gan": Case(
        lambda: ka.GAN(*images(), 4, average_decay=0.9, augmentation=ka.DiffAugment()),
        lambda model: (IMAGES,),
        lambda model: model.generate(2, seed=0),
    ),
    "cgan": Case(
        lambda: ka.CGAN(*images(CONDITION), 4),
        lambda model: (CLASSES, IMAGES),
        lambda model: model.generate(CLASSES, seed=0),
    ),
    "tabular_gan": Case(
        lambda: ka.TabularGAN.from_frame(FRAME, units=4, latent_dim=2, average_decay=0),
        lambda model: model.batches(FRAME, 16)[0],
        lambda model: model.generate(2, seed=0)["size"].to_numpy(),
    ),
    "vae": Case(
        lambda: ka.VAE(*coders(), 2), lambda model: (ROWS,), lambda model: model.reconstruct(ROWS)
    ),
    "cvae": Case(
        lambda: ka.CVAE(*coders(CONDITION), 2),
        lambda model: (CLASSES, ROWS),
        lambda model: model.generate(CLASSES, seed=0),
    ),
    "som": Case(lambda: ka.SOM((2, 2)), lambda model: (ROWS,), lambda model: model.distances(ROWS)),
    "competitive_learning": Case(
        lambda: ka.CompetitiveLearning(3, algorithm="online"),
        lambda model: (ROWS,),
        lambda model: model.distances(ROWS),
    ),
    "deep_som": Case(
        lambda: ka.DeepSOM(networks.mlp([3]), networks.mlp([8]), (2, 2)),
        lambda model: (ROWS,),
        lambda model: model.distances(ROWS),
    ),
}


def compiled(name, optimizer=keras.optimizers.SGD):
    """Give a compiled model, always from the same seeds, and the arguments of its `fit`."""
    keras.utils.set_random_seed(0)
    model = CASES[name].make()
    data = CASES[name].data(model)
    if isinstance(model, ka.GAN | ka.CGAN | ka.TabularGAN):
        model.compile(optimizer(0.1), optimizer(0.1), penalty="r1")
    else:
        model.compile(optimizer(0.1))
    if hasattr(model, "adapt"):
        model.adapt(*data)
    elif isinstance(model, ka.RecurrentAttentionModel | ka.Captioner):
        model(data[0])
    return model, data
