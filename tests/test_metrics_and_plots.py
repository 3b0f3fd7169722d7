import numpy as np
import pytest

import keras_attn as ka
from helpers import close

pytestmark = pytest.mark.once


def test_bleu_is_the_mean_of_precisions_times_the_brevity_penalty():
    expected = 100 * np.exp(1 - 6 / 5) * (4 / 5 * 3 / 4 * 2 / 3 * 1 / 2) ** 0.25
    close(ka.metrics.bleu(["a b c d x"], ["a b c d e f"], "none"), expected)


def test_tokenized_text_is_not_tokenized_again():
    scores = ka.metrics.translation_scores(["a b c-d e f ."], ["a b c - d e f ."])
    assert scores["bleu"] < 60 and scores["exact_match"] == 0
    assert ka.metrics.translation_scores(["A  b"], ["a b"], lowercase=True)["exact_match"] == 1


def test_the_trapezoid_rises_holds_and_falls():
    rate = ka.schedules.Trapezoid(2.0, total_steps=8, warmup_steps=2, decay_steps=4)
    assert [float(rate(step)) for step in range(10)] == [1, 2, 2, 2, 2, 1.5, 1, 0.5, 0, 0]


def test_a_heat_map_has_a_labelled_panel_for_each_head(tmp_path):
    weights = np.random.default_rng(0).random((5, 2, 3))
    keys = ["$\\x$", "▁b", " "]
    figure = ka.plotting.heat_map(weights, ["p", "q"], keys, path=tmp_path / "map.png")
    close(np.stack([axes.images[0].get_array() for axes in figure.axes[:-1]]), weights)
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["$\\x$", "b", "␣"]
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(ValueError, match="3 labels in `keys`"):
        ka.plotting.heat_map(weights, keys=["a"])
    with pytest.raises(ka.InputError, match="Choose a layer and an example"):
        ka.plotting.heat_map({"attention": weights})


def test_learning_curves_pair_training_with_validation():
    figure = ka.plotting.learning_curves({"loss": [3, 2], "val_loss": [4, 3], "val_bleu": [1, 9]})
    drawn = [[list(line.get_ydata()) for line in axes.lines] for axes in figure.axes]
    assert drawn == [[[3, 2], [4, 3]], [[1, 9]]]


@pytest.mark.parametrize("text", ["แมวของฉันชอบกินปลา", "我的猫喜欢吃鱼", "ねこはさかながすきです"])
def test_a_perfect_translation_without_spaces_scores_100(text):
    assert ka.metrics.translation_scores([text], [text])["bleu"] == pytest.approx(100)


@pytest.mark.parametrize(
    "right, found", [("B-X L-X O U-Y", "B-X L-X O O"), ("B I O B", "B I O O"), ("U-X U-X", "U-X O")]
)
def test_one_of_two_entities_in_every_scheme(right, found):
    assert ka.metrics.tag_scores([found.split()], [right.split()])["f1"] == pytest.approx(2 / 3)
