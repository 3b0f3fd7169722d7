"""The contracts, and each formula on numbers worked out by hand."""

import json

import keras
import numpy as np
import pytest
from keras import ops
from keras_attn_example import ring
from keras_attn_example.losses import SoftHinge
from keras_attn_example.scores import NegativeDistance

import keras_attn as ka


@pytest.mark.parametrize("score", ["negative_distance", NegativeDistance(scale=0.5)])
def test_the_score_keeps_its_contract(score):
    ka.testing.check_score(score)


@pytest.mark.parametrize("loss", ["soft_hinge", SoftHinge(margin=2.0)])
def test_the_loss_keeps_its_contract(loss):
    ka.testing.check_gan_loss(loss)


def test_the_position_keeps_its_contract():
    ka.testing.check_position("log_distance")


def test_a_weight_falls_with_the_distance():
    layer = ka.MultiHead(1, position="log_distance")
    weights = layer(np.zeros((1, 3, 2), "float32"), return_attention_scores=True)[1]
    assert ops.convert_to_numpy(weights)[0, 0, 0] == pytest.approx(np.array([6, 3, 2]) / 11)


def test_the_nearest_key_weighs_most():
    layer = ka.Attention(NegativeDistance(scale=0.5), kernel_initializer="identity")
    query, keys = np.zeros((1, 2), "float32"), np.array([[[0, 1], [1, 2]]], "float32")
    weights = ops.convert_to_numpy(layer(query, keys, return_attention_scores=True)[1])
    assert weights[0, 0] / weights[0, 1] == pytest.approx(np.exp(0.5 * (5 - 1)), rel=1e-5)


def test_logits_on_the_margin_cost_log_2_each():
    loss = SoftHinge(margin=2.0).discriminator(ops.array([2.0]), ops.array([-2.0]))
    assert float(loss) == pytest.approx(2 * np.log(2))


def test_the_recipe_saves_a_model_with_our_loss(tmp_path, capsys):
    ring.train(epochs=1, out=tmp_path)
    assert json.loads(capsys.readouterr().out)["distance"] > 0
    assert isinstance(keras.saving.load_model(tmp_path / "model.keras").loss, SoftHinge)
