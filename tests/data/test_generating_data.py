import numpy as np
import pytest
from PIL import Image

import keras_attn as ka
from helpers import close, normal

pytestmark = pytest.mark.once


def save(path, *greys, side=8):
    """Write squares of plain grey, side by side."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.hstack([np.full((side, side), g, "uint8") for g in greys])).save(path)


def greys(images):
    return np.round(255 * images.mean(axis=(1, 2, 3))).tolist()


def test_side_by_side_pairs_have_the_condition_on_the_right(tmp_path):
    save(tmp_path / "train/1.png", 10, 200)
    save(tmp_path / "val/1.PNG", 20, 210, side=16)
    pairs = ka.data.read_image_pairs(tmp_path)
    assert (greys(pairs.conditions), greys(pairs.samples)) == ([200], [10])
    pairs = ka.data.read_image_pairs(tmp_path, split="validation", reverse=True, longest=4)
    assert (greys(pairs.conditions), pairs.samples.shape) == ([20], (1, 4, 4, 1))
    with pytest.raises(ka.InputError, match="one of 'train', 'validation', 'test'"):
        ka.data.read_image_pairs(tmp_path, split="dev")
    save(tmp_path / "train/2.png", 10)
    with pytest.raises(ka.InputError, match=r"2\.png is no wider than it is high"):
        ka.data.read_image_pairs(tmp_path)


def test_folders_named_for_splits_are_not_classes(tmp_path):
    for grey, name in enumerate(("train/cat", "train/dog", "test/cat", "test/dog")):
        save(tmp_path / name / "1.png", grey)
    training, test = (ka.data.Reader()(tmp_path, split) for split in ("train", "test"))
    assert training.class_names == test.class_names == ["cat", "dog"]
    assert (greys(training.values), greys(test.values)) == ([0, 1], [2, 3])


def test_two_folders_are_matched_by_name(tmp_path):
    for name, grey in {"a/1.png": 1, "a/10.png": 2, "b/1.bmp": 3, "b/10.bmp": 4}.items():
        save(tmp_path / name, grey)
    pairs = ka.data.read_image_pairs(tmp_path / "a", tmp_path / "b")
    assert (greys(pairs.conditions), greys(pairs.samples)) == ([1, 2], [3, 4])
    save(tmp_path / "b/3.png", 5)
    with pytest.raises(ka.InputError, match=r"3\.png has no image of the same name"):
        ka.data.read_image_pairs(tmp_path / "a", tmp_path / "b")


def test_captions_from_text_files_and_from_a_table(tmp_path):
    for name, grey in (("cat", 1), ("dog", 2)):
        save(tmp_path / f"images/{name}/1.png", grey)
        (tmp_path / f"text/{name}").mkdir(parents=True)
        (tmp_path / f"text/{name}/1.txt").write_text(f"a {name}\n\none {name}\n")
    table = tmp_path / "captions.csv"
    table.write_text(
        "Caption,Image\na cat,cat/1.png\na dog,dog/1.png\none cat,cat/1.png\none dog,dog/1.png\n"
    )
    for source in (tmp_path, table):
        data = ka.data.read_captioned(source)
        assert data.captions == ["a cat", "one cat", "a dog", "one dog"]
        assert greys(data.images[data.owners]) == [1, 1, 2, 2]
    for part in data.split(1):
        assert greys(part.images[part.owners]) == [1 + ("dog" in text) for text in part.captions]
    table.write_text("image,caption\n1.png,which one\n")
    with pytest.raises(ka.InputError, match=r"line 2: .* holds 2 images named '1\.png'"):
        ka.data.read_captioned(table)


def test_pairs_and_captions_from_tensorflow_datasets(store_tfds):
    dark, light = (np.full((2, 8, 8, 3), grey, "uint8") for grey in (10, 200))
    store_tfds(
        "described",
        lambda tfds: {
            "a": tfds.features.Image(),
            "b": tfds.features.Image(),
            "text": tfds.features.Text(),
        },
        {"a": dark, "b": light, "text": ["one", "zwölf"]},
    )
    pairs = ka.data.read_image_pairs("tfds:described")
    assert (greys(pairs.conditions), greys(pairs.samples)) == ([10, 10], [200, 200])
    assert ka.data.read_captioned("tfds:described").captions == ["one", "zwölf"]


def test_an_image_and_its_condition_are_disturbed_alike_and_anew_each_epoch():
    images = normal(6, 8, 10, 3)
    batches = ka.data.SampleBatches(images, images[..., :1], 4, mirror=True, jitter=0.2)
    conditions, samples = batches[0]
    close(conditions, samples[..., :1])
    assert not any(np.allclose(samples[0], image) for image in images)
    batches.on_epoch_end()
    batches.on_epoch_begin()
    assert not np.allclose(batches[0][1], samples)


def test_small_data_is_repeated_evenly_and_keeps_its_conditions():
    owners = np.array([0, 0, 1])
    batches = ka.data.SampleBatches(
        np.array([5, 6]), np.arange(3), 4, owners=owners, least_batches=3
    )
    conditions, samples = np.concatenate([batches[i] for i in range(len(batches))], axis=1)
    assert np.bincount(conditions).tolist() == [4, 4, 4]
    assert (samples == 5 + owners[conditions]).all()


def test_columns_come_back_in_their_units_ranges_and_decimals():
    rows = np.array([[1.7e9, 0.25, 3], [1.7e9 + 1, 0.5, 3], [1.7e9 + 60, 1, 3]])
    columns = ka.data.Columns.from_rows(rows, ["time", "share", "constant"])
    close(columns.standardize(rows).std(axis=0), np.array([1, 1, 0]))
    assert (columns.restore(columns.standardize(rows) + 1e-4) == rows).all()
    assert (columns.restore([[-9, 9, 9]]) == [1.7e9, 1, 3]).all()
