import csv
import json
import sys
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image

import keras_attn as ka
from helpers import close, numpy
from tiny_models import two_stages

pytestmark = [pytest.mark.once, pytest.mark.recipe]
TINY = "--filters 2 --least-batches 2 --batch-size 4 --epochs 1"


def save(name, width=8):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.random.randint(0, 255, (8, width, 3), "uint8")).save(name)


@pytest.fixture
def pets(keras_attn):
    for number in range(12):
        name = f"pets/{('cat', 'dog')[number % 2]}/{number}"
        save(f"{name}.png")
        Path(f"{name}.txt").write_text(f"a photo\nthe pet {number}\n")


def succeeded(run):
    assert run.status == 0, run.stderr
    return run.stdout


def refused(run):
    assert run.status == 2, run.stderr
    return run.stderr


def test_a_table_gives_a_table_in_its_units_and_of_the_class_asked_for(keras_attn):
    random = np.random.default_rng(0)
    rows = [
        f"{kind},{random.normal(grams, 50):.0f},{random.normal(metres, 0.01):.2f}\n"
        for kind, grams, metres in [("hen", 2000, 0.3), ("goose", 5000, 0.8)] * 50
    ]
    Path("birds.csv").write_text("kind,grams,metres\nhen,,1\n" + "".join(rows))
    flags = "--filters 8 --latent-dim 4 --least-batches 300 --epochs 1 --learning-rate 0.003"
    run = keras_attn(f"cgan --data birds.csv --label kind --out run {flags}")
    assert json.loads(succeeded(run))["accuracy"] > 0.95
    assert "101 examples" in run.stderr
    Path("asked.txt").write_text("goose\n")
    table = succeeded(keras_attn("cgan --model run/model.keras --input asked.txt --count 50"))
    made = list(csv.DictReader(table.splitlines()))
    assert [*made[0]] == ["grams", "metres", "kind"] and len(made) == 50
    assert 4500 < np.mean([int(row["grams"]) for row in made if row["grams"]]) < 5200
    Path("asked.txt").write_text("duck\n")
    assert "'duck'. Known: goose, hen" in refused(
        keras_attn("cgan --model run/model.keras --input asked.txt")
    )


def test_a_gan_of_a_table_reports_on_its_rows_and_takes_conditions(keras_attn):
    rows = [
        f"{n},{('hen', 'goose')[n % 2]},{n % 7 * 1.5},{'' if n % 9 else 'ringed'}"
        for n in range(220)
    ]
    Path("birds.csv").write_text("\n".join(["id,kind,grams,mark", *rows]))
    run = keras_attn(f"gan --data birds.csv --label kind {TINY} --patience 2 --out run")
    metrics = json.loads(succeeded(run))
    assert "198 examples of 3 columns" in run.stderr and metrics["real_copies"] == 1
    assert {"auc", "real_auc", "pair_similarity", "closest_row_distance"} < {*metrics}
    assert {"columns.csv", "columns.png", "pairs.csv", "pairs.png"} < {
        x.name for x in Path("run").iterdir()
    }
    line = "gan --model run/model.keras --count 30 --where"
    made = [
        *csv.DictReader(succeeded(keras_attn(f"{line} Kind=goose --where grams=3")).splitlines())
    ]
    assert [*made[0]] == ["kind", "grams", "mark"] and len(made) == 30
    assert {(row["kind"], row["grams"]) for row in made} == {("goose", "3")}
    assert "there are: 'goose', 'hen'" in refused(keras_attn(f"{line} kind=duck"))
    assert "two values" in refused(keras_attn(f"{line} kind=hen kind=goose"))
    scored = keras_attn("gan --model run/model.keras --test birds.csv")
    assert "column_similarity" in succeeded(scored) and "no held-out rows" in scored.stderr


def test_a_projected_gan_keeps_its_best_epoch_and_its_latents(keras_attn, pets):
    two_stages().save("stages.keras")
    keras.Sequential([keras.Input((8, 8, 3)), keras.layers.GlobalMaxPooling2D()]).save("f.keras")
    flags = "--backbone stages.keras --features f.keras --count 3 --truncation 0.5"
    paths = succeeded(keras_attn(f"gan --data pets {TINY} {flags} --out run")).split()
    metrics, gan = (
        json.loads(Path("run/metrics.json").read_text()),
        ka.load_model("run/model.keras"),
    )
    assert (metrics["features"], metrics["sample_count"]) == ("f.keras", 6)
    assert "real_frechet_distance" in metrics and len(gan.discriminator.outputs) == 3
    assert isinstance(gan.loss, ka.gan_losses.Hinge) and gan.penalty is None
    assert "MinibatchStandardDeviation" in {type(x).__name__ for x in gan.discriminator.layers}
    assert gan.encoder.output_shape == (None, 1) and gan.perceptual_weight == 4
    assert isinstance(gan.generator_optimizer, ka.optimizers.ConvMuon)
    assert "kernel_distance" in Path("run/history.csv").read_text()
    assert Path("run/neighbors.png").is_file() and Path("run/interpolation.gif").is_file()
    close(latents := np.load("run/latents.npy"), 0.5 * gan.sample_latents(3, 0))
    close(np.stack([*map(Image.open, paths)]), 255 * gan.generate(latents=latents), 0.51)


def test_the_perceptual_weight_acts_or_is_refused(keras_attn, pets):
    two_stages().save("stages.keras")
    line = f"gan --data pets {TINY} --features none --perceptual-weight"
    succeeded(keras_attn(f"{line} 0 --backbone stages.keras --out off"))
    assert ka.load_model("off/model.keras").encoder is None
    succeeded(keras_attn(f"{line} 5 --backbone stages.keras --out on"))
    succeeded(keras_attn("gan --data pets --init on/model.keras --epochs 1 --least-batches 1"))
    gan = ka.load_model("on/model.keras")
    assert (gan.perceptual_weight, gan.reconstruction_weight) == (5, 5)
    assert "needs a projected discriminator" in refused(keras_attn(f"{line} 5"))
    assert "0 or more" in refused(keras_attn(f"{line} -1"))


def test_photos_without_the_extra_get_plain_networks_and_no_praise(keras_attn, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    for number in range(8):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 64), (30 * number, 0, 0)).save(f"photos/{number % 2}/{number}.png")
    run = keras_attn(f"gan --data photos {TINY} --filters 1 --penalty none --out run")
    assert "precision" not in succeeded(run) and "using a plain discriminator" in run.stderr
    assert "keras-attn[pretrained]" in refused(
        keras_attn("gan --data photos --discriminator projected")
    )


def test_a_resumed_gan_ends_as_an_unbroken_one(keras_attn, pets, monkeypatch):
    line = f"gan --data pets {TINY} --epochs 2 --out"
    assert "frechet_distance" in succeeded(keras_attn(f"{line} whole"))
    with monkeypatch.context() as patch:

        def interrupt(_, epoch, logs):
            if epoch == 1:
                raise KeyboardInterrupt

        patch.setattr("keras_attn.callbacks.SampleGrid.on_epoch_end", interrupt)
        assert keras_attn(f"{line} broken").status == 130
    assert "resuming after epoch 1" in keras_attn(f"{line} broken --resume").stderr
    whole, resumed = (keras.saving.load_model(f"{x}/model.keras") for x in ("whole", "broken"))
    for first, second in zip(numpy(whole.weights), numpy(resumed.weights), strict=True):
        close(first, second, 0)
    paths = succeeded(keras_attn("gan --model whole/model.keras --count 2")).split()
    close(np.stack([*map(Image.open, paths)]), 255 * whole.generate(2, seed=0), 0.51)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", ("R1", 0.048)),
        ("--penalty-weight 2", ("R1", 2)),
        ("--penalty none", None),
        ("--loss wasserstein", ("GradientPenalty", 10)),
    ],
)
def test_the_penalty_suits_the_loss_and_the_images(keras_attn, flags, expected):
    save("plain/1.png")
    succeeded(keras_attn(f"gan --data plain {TINY} {flags} --out run"))
    penalty = keras.saving.load_model("run/model.keras").penalty
    assert (penalty and (type(penalty).__name__, penalty.weight)) == expected


@pytest.mark.parametrize("flag", ["", "--conditional"])
def test_a_vae_reconstructs(keras_attn, pets, flag):
    succeeded(keras_attn(f"vae --data pets {TINY} {flag} --out run"))
    paths = succeeded(keras_attn("vae --model run/model.keras --input pets --out used")).split()
    assert len(paths) == 12 and Path("used/reconstructions.png").is_file()


def test_pix2pix_finds_its_splits_and_turns_new_images(keras_attn):
    for number, split in enumerate(["train"] * 8 + ["val"] * 2):
        # The image to make is the negative of its condition, which is black or white all over.
        pair = np.zeros((8, 16, 3), "uint8")
        pair[:, 8 * (number % 2) :][:, :8] = 255
        Path("pairs", split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pair).save(f"pairs/{split}/{number}.png")
    save("new/house.jpg", width=11)
    flags = "--filters 4 --least-batches 60 --learning-rate 0.02 --average-decay 0 --input new"
    succeeded(keras_attn(f"pix2pix --data pairs {TINY} {flags} --out run"))
    metrics = json.loads(Path("run/metrics.json").read_text())
    assert metrics["mean_absolute_error"] < 0.2  # whatever ignores the condition has 0.5
    assert Path("run/samples.png").read_bytes() != Path("run/inputs.png").read_bytes()
    assert "val_reconstruction_loss" in Path("run/history.csv").read_text()
    path = succeeded(keras_attn("pix2pix --model run/model.keras --input new --out used")).strip()
    assert Path(path) == Path("used/generated/house.png") and Image.open(path).size == (11, 8)
    assert "another recipe" in refused(keras_attn("cgan --model run/model.keras"))


@pytest.mark.parametrize(
    ("task", "scale"), [("colorize", 1), ("inpaint", 1), ("upscale --scale 3", 3)]
)
def test_a_task_makes_its_pairs_from_one_folder_and_takes_any_size(keras_attn, pets, task, scale):
    succeeded(keras_attn(f"pix2pix --data pets --task {task} {TINY} --out run"))
    assert "val_reconstruction_loss" in Path("run/history.csv").read_text()
    pixels = np.random.randint(0, 255, (13, 30, 4), "uint8")
    pixels[..., 3] = 255
    pixels[2:5, 3:9, 3] = 0
    Image.fromarray(pixels).save("new.png")
    run = keras_attn("pix2pix --model run/model.keras --input new.png --test pets")
    assert Image.open(succeeded(run).strip()).size == (30 * scale, 13 * scale)
    assert "mean_absolute_error" in run.stderr
    if task == "inpaint":
        Path("new.png").rename("pets/new.png")
        run = keras_attn("pix2pix --model run/model.keras --input pets")
        assert succeeded(run).count("\n") == 1 and "no transparent pixels" in run.stderr


def test_a_projected_model_of_sentences_learns_to_match_them(keras_attn, pets):
    two_stages().save("stages.keras")
    succeeded(keras_attn(f"text-to-image --data pets --backbone stages.keras {TINY} --out run"))
    gan = ka.load_model("run/model.keras")
    assert gan.simultaneous and (gan.mismatch_weight, gan.matching_weight) == (0, 1)
    assert "real_matching_loss" in Path("run/history.csv").read_text()
    Path("more").mkdir()
    save("more/1.png")
    Path("more/1.txt").write_text("a new word\n")
    succeeded(
        keras_attn("text-to-image --data more --init run/model.keras --least-batches 1 --epochs 1")
    )


def test_text_to_image_draws_new_sentences(keras_attn, pets):
    succeeded(keras_attn(f"text-to-image --data pets {TINY} --out run"))
    Path("asked.txt").write_text("a photo\nnever seen $words$\n")
    run = keras_attn("text-to-image --model run/model.keras --input asked.txt")
    paths = succeeded(run).split()
    assert "never, seen" in run.stderr
    first, second = (np.asarray(Image.open(path)) for path in paths)
    assert (first != second).any()


def test_a_reconstructed_row_names_its_line(keras_attn):
    Path("t.csv").write_text("kind,a,b\nx,1,2\nx,,3\ny,4,5\n")
    succeeded(keras_attn(f"vae --data t.csv --label 1 --conditional {TINY} --out run"))
    table = succeeded(keras_attn("vae --model run/model.keras --input t.csv"))
    rows = [(row["line"], row["kind"]) for row in csv.DictReader(table.splitlines())]
    assert rows == [("2", "x"), ("3", "x"), ("4", "y")]


@pytest.mark.parametrize("recipe", ["gan", "vae"])
def test_a_loss_that_overflows_stops_the_run(keras_attn, pets, recipe):
    run = keras_attn(f"{recipe} --data pets {TINY} --learning-rate 1e30 --out run")
    assert "NaN or infinite in epoch 1" in refused(run)
    assert not Path("run/model.keras").exists()


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("gan --data pets --loss best", "Known: hinge"),
        ("gan --data pets --penalty-weight -1", "must not be negative"),
        ("gan --data pets --penalty none --penalty-weight 1", "needs a penalty"),
        ("cgan --data pets/cat", "has no classes"),
        ("vae --data broken", "1.png cannot be read as an image"),
        ("pix2pix", "Give --data"),
        ("pix2pix --data pets --scale 3", "--task is not upscale"),
        ("pix2pix --data pets --task upscale --scale 1", "2 or more"),
        ("pix2pix --data pets pets --task colorize", "one folder of photos"),
        ("text-to-image --data broken", "needs one 1.txt"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(keras_attn, pets, line, cause):
    Path("broken").mkdir()
    Path("broken/1.png").write_text("no image")
    assert cause in refused(keras_attn(f"{line} --out run"))
    assert not Path("run").exists()


def test_features_none_leaves_out_the_classifiers_distances_too(keras_attn, pets):
    run = keras_attn(f"gan --data pets {TINY} --features none --out run")
    assert "frechet_distance" not in succeeded(run) and "--features" not in run.stderr
