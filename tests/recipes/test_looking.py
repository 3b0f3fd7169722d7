import json
import sys
from pathlib import Path

from keras_attn_recipes._runner.recipe import Recipe

import keras
import numpy as np
import pytest
from PIL import Image

import keras_attn as ka
from tiny_runs import write_files

pytestmark = [pytest.mark.once, pytest.mark.recipe]
COLOURS = ("red", "green", "blue")


def succeeded(run):
    assert run.status == 0, run.stderr
    return run


def save(name, colour, size=(8, 8)):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(name)


def test_glimpse_learns_folders_and_classifies_files(keras_attn):
    for number in range(24):
        save(f"paint/{COLOURS[number % 3]}/{number}.png", COLOURS[number % 3])
    Path("paint/red/broken.png").write_text("no image")
    flags = "--glimpses 2 --units 16 --batch-size 4 --epochs 4 --learning-rate 0.02"
    run = succeeded(keras_attn(f"glimpse --data paint --test paint {flags} --out run"))
    assert json.loads(run.stdout) == {"accuracy": 1}
    assert "broken.png cannot be read" in run.stderr
    assert run.stderr.endswith("skipped 1 missing or unreadable photo\n")
    assert "--canvas" in keras_attn("glimpse --data paint --task translated --canvas 4").stderr
    save("new.jpg", "blue", (30, 20))
    run = succeeded(keras_attn("glimpse --model run/model.keras --input new.jpg --paths 2"))
    assert run.stdout.splitlines()[1].startswith("new.jpg,blue,")
    save("other/pink/1.png", "pink")
    assert "'pink'" in keras_attn("glimpse --model run/model.keras --test other").stderr


def test_a_cluttered_model_takes_the_canvas(keras_attn):
    succeeded(keras_attn("glimpse --task cluttered --limit 20 --epochs 1 --glimpses 1 --out run"))
    assert keras.saving.load_model("run/model.keras").image_shape == (17, 17, 1)


def test_clutter_is_the_image_and_four_pieces_of_others():
    images = np.ones((2, 10, 10, 1), "float32") * np.float32([0.001, 0.1])[:, None, None, None]
    canvases = ka.data.scatter(images, 20, 4, seed=0)
    np.testing.assert_allclose(canvases.sum(axis=(1, 2, 3)), [0.1 + 25.6, 10 + 0.256], 1e-5)
    moved = ka.data.scatter(np.ones((200, 2, 2, 1)), 4, seed=0)
    assert len(np.unique(moved, axis=0)) == 9


def test_plain_images_are_shifted_each_way():
    images = np.zeros((200, 5, 7, 1), "float32")
    images[:, 2, 3] = 1
    moved, _ = ka.data.SceneBatches(images, np.zeros(200), 200, None, shift=1)[0]
    assert {*map(tuple, np.argwhere(moved)[:, 1:3] - [1, 2])} == {*np.ndindex(3, 3)}


def test_caption_skips_bad_photos_caches_and_captions_new_ones(keras_attn):
    images = keras.Input((8, 8, 3))
    keras.Model(images, keras.layers.Conv2D(6, 4, 4)(images)).save("backbone.keras")
    names = {f"{number}.png": COLOURS[number % 3] for number in range(12)}
    for name, colour in names.items():
        save(f"photos/{name}", colour)
    Path("photos/broken.png").write_text("no image")
    rows = [f"{name},Very {colour}." for name, colour in names.items()]
    Path("all.csv").write_text("\n".join(["image,caption", "gone.png,a", "broken.png,b", *rows]))
    flags = "--backbone backbone.keras --cache cache --units 32 --dropout 0 --batch-size 2"
    flags += " --epochs 20 --learning-rate 0.01 --attention none"
    run = succeeded(keras_attn(f"caption --data all.csv --validation all.csv {flags} --out run"))
    assert json.loads(run.stdout)["bleu_1"] == pytest.approx(100)
    assert "gone.png does not exist" in run.stderr and "broken.png cannot be read" in run.stderr
    assert run.stderr.endswith("skipped 2 missing or unreadable photos\n")
    assert len([*Path("cache").iterdir()]) == 1
    save("new.jpg", "blue", (50, 20))
    run = succeeded(keras_attn("caption --model run/model.keras --input new.jpg --cache cache"))
    assert run.stdout == "very blue\n"
    with pytest.raises(ka.InputError, match="For one"):
        keras.saving.load_model("run/model.keras").caption(np.zeros((20, 30, 3)))


def test_a_captioner_of_small_data_does_not_favour_the_word_it_has_just_read(keras_attn):
    write_files()
    flags = "--backbone backbone.keras --cache cache --epochs 1 --attention none"
    succeeded(keras_attn(f"caption --data captions.csv {flags} --out run"))
    model = ka.load_model("run/model.keras")
    words = np.arange(4, len(model.tokenizer))[:, None]
    following = model.predict((np.ones((len(words), 2, 2, 6)), words), verbose=0).argmax(-1)
    assert np.mean(following == words) < 0.3


def test_caption_says_what_to_install(keras_attn, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    Path("all.csv").write_text("image,caption\n1.png,one\n2.png,two\n")
    run = keras_attn("caption --data all.csv")
    assert run.status == 2 and "keras-attn[pretrained]" in run.stderr


def test_captions_in_the_layouts_of_flickr_and_coco(tmp_path):
    for name in "ab":
        save(tmp_path / f"photos/{name}.jpg", "red")
    expected = [(tmp_path / "photos/b.jpg", ["one", "two"])]
    (tmp_path / "Flickr8k.token.txt").write_text("a.jpg#0\tno\nb.jpg#0\tone\nb.jpg#1\ttwo\n")
    (tmp_path / "Flickr_8k.devImages.txt").write_text("b.jpg\n")
    assert ka.data.find_captioned(tmp_path, "validation") == expected
    coco = tmp_path / "annotations/captions.json"
    coco.parent.mkdir()
    notes = [{"image_id": 7, "caption": text} for text in ("one\n", None, "two")]
    coco.write_text(json.dumps({"images": [{"id": 7, "file_name": "b.jpg"}], "annotations": notes}))
    assert ka.data.find_captioned(coco) == expected
    coco.write_text("[]")
    with pytest.raises(ka.InputError, match="not COCO's JSON"):
        ka.data.find_captioned(coco)


def test_a_word_lights_up_its_place():
    weights = np.eye(4).reshape(4, 2, 2)[[1]]
    figure = ka.plotting.word_attention(np.ones((20, 40, 3)), ["dog"], weights)
    shown = figure.axes[1].images[0].get_array()
    assert shown[0, -1, 0] > 0.9 and shown[::19, 0].max() < 0.3
    moved = ka.plotting.word_attention(np.ones((20, 40, 3)), ["dog"], weights, offset=(0, -0.5))
    assert moved.axes[1].images[0].get_array()[0, 20, 0] > 0.9 > shown[0, 20, 0]


@pytest.mark.parametrize("size, expected", [(1, -0.375), (4, 0)])
def test_a_backbones_offset_is_measured(size, expected):
    images = keras.Input((12, 16, 1))
    backbone = keras.Model(
        images, keras.layers.Conv2D(1, size, 4, kernel_initializer="ones")(images)
    )
    assert ka.networks.grid_offset(backbone) == pytest.approx([expected] * 2)


def test_each_glimpse_is_drawn_from_its_own_frame():
    frames = np.ones((1, 2, 8, 8, 1), "float32") * np.float32([0.2, 0.7])[:, None, None, None]
    figure = ka.plotting.glimpse_paths(ka.RecurrentAttentionModel(2, 2, 2, units=4), frames)
    shown = [axes.images[0].get_array().mean() for axes in figure.axes]
    assert shown == pytest.approx([0.7, 0.2, 0.7])


@pytest.mark.parametrize(
    "flags, expected",
    [("", (8, 125)), ("--epochs 3", (8, 3)), ("--batch-size 256", (256, 150))],
)
def test_small_data_get_smaller_batches_and_more_epochs(keras_attn, monkeypatch, flags, expected):
    def stop(self, batches, *args, **options):
        assert (batches.batch_size, self.options.epochs) == expected
        raise KeyboardInterrupt

    monkeypatch.setattr(Recipe, "fit", stop)
    assert keras_attn(f"glimpse --limit 193 {flags}").status == 130


@pytest.mark.parametrize(
    "name", ["a", "Rhinoceros_Auklet", "022.Chuck_will_Widow", "W" * 12, "x" * 60]
)
def test_the_labels_of_glimpses_do_not_overlap(name):
    model = ka.RecurrentAttentionModel(2, 3, 4, units=4, classes=[f"{name}1", f"{name}2"])
    figure = ka.plotting.glimpse_paths(model, np.ones((2, 8, 8, 1)), [name] * 2)
    figure.draw_without_rendering()
    labels = [x.label for axes in figure.axes for x in (axes.xaxis, axes.yaxis)]
    boxes = [label.get_window_extent() for label in labels if label.get_text()]
    assert len(boxes) == 8 and all(box.count_overlaps(boxes) == 1 for box in boxes)
