import keras
import numpy as np
import pytest

import keras_attn as ka
from helpers import close, normal, numpy
from tiny_models import CASES, compiled


@pytest.mark.once
@pytest.mark.parametrize("name", CASES)
def test_every_model_keeps_its_weights_and_starts_its_optimizer_again(name):
    model, data = compiled(name, keras.optimizers.Adam)
    model.fit(*data, verbose=0)
    new = ka.warm_start(model)
    for old_weight, new_weight in zip(model.weights, new.weights, strict=True):
        close(new_weight, 0 if new_weight.name == "step" and hasattr(new, "map") else old_weight, 0)
    assert new.optimizer is None or numpy(new.optimizer.iterations) == 0
    new.fit(*data, verbose=0)


def test_new_classes_and_words_leave_the_old_ones_as_they_were(tmp_path):
    model = ka.TextClassifier(ka.Tokenizer.from_texts(["fine dull"]), ["good", "bad"], 4)
    model.save(tmp_path / "model.keras")
    new = ka.warm_start(tmp_path / "model.keras", ["bad", "fair"], texts=[("so so", "fine")])
    assert new.labels == ["good", "bad", "fair"]
    assert new.tokenizer.vocabulary == [*model.tokenizer.vocabulary, "so"]
    shares = new.probabilities(["fine dull"])[:, :2]
    close(shares / shares.sum(), model.probabilities(["fine dull"]))


@pytest.mark.once
def test_a_crf_keeps_its_transitions_and_learns_the_rules_of_new_tags():
    model = ka.Tagger(ka.Tokenizer(["a"], "space"), ["O", "B-X", "I-X"], 4, crf=True)
    model.crf.transitions.assign(normal(4, 4))
    new = ka.warm_start(model, [["B-Y", "I-Y"], ["O"]])
    close(numpy(new.crf.transitions)[:4, :4], normal(4, 4), 0)
    new.head.bias.assign([0, 0, 0, 0, 50])
    assert new.tag(["a a a"]) == [["B-Y", "I-Y", "I-Y"]]


@pytest.mark.once
def test_a_conditional_gan_keeps_its_objective_and_its_samples_of_old_classes():
    condition = ka.networks.Classes(2)
    networks = (
        ka.networks.mlp_generator((3,), 2, condition),
        ka.networks.mlp_discriminator((3,), condition),
    )
    gan = ka.CGAN(*networks, 2, classes=["a", "b"], average_decay=0.9)
    gan.compile(loss="hinge", penalty=ka.gan_penalties.R1(0.3))
    new = ka.warm_start(gan, ["c"])
    assert (type(new.loss), new.penalty.weight) == (type(gan.loss), 0.3)
    close(new.generate(["a", "b"], 0), gan.generate(["a", "b"], 0))
    new.fit(["a", "c"], normal(2, 3), verbose=0)


@pytest.mark.once
def test_a_map_moves_to_new_data_and_its_cells_keep_their_places():
    x = np.random.default_rng(0).random((400, 2))
    som = ka.SOM((6, 6), seed=0)
    som.fit(x, epochs=10, verbose=0)
    new = ka.warm_start(som)
    new.fit(x + 0.1, epochs=10, verbose=0)
    assert new.quantization_error(x + 0.1) < 0.9 * som.quantization_error(x + 0.1)
    cells_moved = np.abs(new.predict(x + 0.1) - som.predict(x)).max(axis=-1)
    assert np.mean(cells_moved <= 1) > 0.95


@pytest.mark.once
def test_what_a_model_has_no_use_for_is_refused():
    som = ka.SOM((2, 2))
    for arguments in ({"classes": ["a"]}, {"texts": ["a"]}, {"dropout": 0.1}):
        with pytest.raises(ka.InputError, match="SOM has no"):
            ka.warm_start(som, **arguments)
