"""Each public set is read as it is, and has the counts that are published for it."""

from collections import Counter

import numpy as np
import pytest

from keras_attn import data

pytestmark = [pytest.mark.once, pytest.mark.slow]
MULTI30K = {"train": 29_000, "val": 1014, "test_2016_flickr": 1000}
E2E = {"trainset": (42_061, 4862), "devset": (4672, 547), "testset_w_refs": (4693, 630)}


@pytest.mark.parametrize("form", ["raw/{}.{}.gz", "tok/{}.lc.norm.tok.{}"])
def test_multi30k(real_data, form):
    for split, count in MULTI30K.items():
        for language in ("de", "fr"):
            files = (real_data / "multi30k" / form.format(split, x) for x in (language, "en"))
            source, target = data.read_parallel(*files)
            assert len(source) == len(target) == count and all(source)


@pytest.mark.parametrize(
    "files, count, distinct",
    [
        (["tatoeba/spa-eng.zip"], 118_964, 102_904),
        (["tatoeba/fra-eng.zip"], 142_787, 98_659),
        (["tatoeba/cmn-eng.zip"], 22_075, 21_333),
        (["tatoeba/tatoeba.lat-eng.lat", "tatoeba/tatoeba.lat-eng.eng"], 1000, None),
        (["django/all.anno", "django/all.code"], 18_805, None),
        *(([f"e2e/e2e-dataset.zip/{name}.csv"], *counts) for name, counts in E2E.items()),
    ],
)
def test_pairs(real_data, files, count, distinct):
    source, target = data.read_parallel(*(real_data / name for name in files))
    assert len(source) == len(target) == count and distinct in (None, len({*source}))


def test_e2e_s_one_column(real_data):
    table = data.read_table(real_data / "e2e/e2e-dataset.zip/testset.csv")
    assert len({*table.texts(table.find("mr"))}) == len(table.rows) == 630


@pytest.mark.parametrize(
    "name, counts",
    [
        ("trec/train_5500.label", [86, 1162, 1250, 1223, 835, 896]),
        ("trec/TREC_10.label", [9, 138, 94, 65, 81, 113]),
        ("sst2/stsa.binary.train", [3310, 3610]),
        ("sst2/stsa.binary.dev", [428, 444]),
        ("sst2/stsa.binary.test", [912, 909]),
        ("bbc_news/bbc-text.csv.gz", [408, 327, 337, 417, 320]),
    ],
)
def test_labelled_texts(real_data, name, counts):
    found = Counter(data.read_labelled(real_data / name)[1])
    assert [found[label] for label in sorted(found)] == counts


@pytest.mark.parametrize(
    "split, counts",
    {"train": (12_544, 204_577), "dev": (2001, 25_147), "test": (2077, 25_094)}.items(),
)
def test_tagged_words(real_data, split, counts):
    words, _ = data.read_tagged(next(real_data.glob(f"ud_english/*{split}*")))
    assert (len(words), sum(map(len, words))) == counts


@pytest.mark.parametrize(
    "name, label, shape, classes",
    [
        ("tables/iris.csv", "5", (150, 4), 3),
        ("tables/wine.csv", "-1", (178, 13), 3),
        ("tables/wheat-seeds.csv", "8", (210, 7), 3),
        ("tables/democracy_index.csv", "category", (167, 7), 4),
        ("bbc_news/bbc-text.csv.gz", "1", (1809,), 5),
        ("cub_birds/images", None, (2889, 32, 32, 3), 50),
    ],
)
def test_examples(real_data, name, label, shape, classes):
    found = data.Reader(label=label)(real_data / name)
    assert found.values.shape == shape and len(found.class_names) == classes


def test_mnist(real_data):
    train, test = (data.Reader(stream=True)(real_data / "mnist", x) for x in ("train", "test"))
    assert train.values.shape == (60_000, 28, 28, 1) and len(test.values) == 10_000
    assert np.bincount(train.labels.astype(int))[[0, 5, 9]].tolist() == [5923, 5421, 5949]


@pytest.mark.parametrize(
    "name, split, photos, each",
    [
        ("flickr8k", "train", 6000, 5),
        ("flickr8k", "validation", 1000, 5),
        ("flickr8k", "test", 1000, 5),
        ("flickr8k/captions.txt", "train", 8091, 5),
        ("cub_birds", "train", 2889, 10),
    ],
)
def test_captions(real_data, name, split, photos, each):
    found = data.find_captioned(real_data / name, split)
    assert Counter(len(captions) for _, captions in found) == {each: photos}


@pytest.mark.parametrize("split, count", {"train": 400, "validation": 100, "test": 106}.items())
def test_facades(real_data, split, count):
    pairs = data.read_image_pairs(real_data / "facades", split=split, longest=8)
    assert pairs.samples.shape == pairs.conditions.shape == (count, 8, 8, 3)
