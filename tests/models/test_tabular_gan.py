"""`TabularGAN`, its encoding and its batches, and the measures of generated rows."""

import keras
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import keras_attn as ka
from helpers import close, gradients_of, normal, numpy
from keras_attn.networks.tabular import DrawModes


def customers(count=2000, seed=0):
    random = np.random.default_rng(seed)
    plan = random.choice(["free", "pro", "team"], count, p=[0.7, 0.27, 0.03])
    peaks = np.where(random.random(count) < 0.5, 20, 70)
    return pd.DataFrame(
        {
            "plan": plan,
            "spend": np.where(plan == "free", 0, random.lognormal(4, 1, count)).round(2),
            "age": pd.Series(random.normal(peaks, 3).round()).mask(random.random(count) < 0.1),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(900, size=count), "D"),
            "is_retired": peaks == 70,
            "seats": random.integers(1, 4, count),
        }
    )


FRAME = customers()


@pytest.fixture(scope="module")
def untrained():
    keras.utils.set_random_seed(0)
    return ka.TabularGAN.from_frame(FRAME, units=8)


@pytest.mark.once
def test_encoded_rows_decode_to_the_table_and_their_scores_are_normal(untrained):
    table = untrained._table
    assert table.sizes == [3, 2, 2, 1, 2, 3]
    modes, scores = table.encode(FRAME)
    rows = table.decode(table.as_samples(modes, scores))
    assert rows.dtypes.equals(FRAME.dtypes)
    exact = ["plan", "is_retired", "seats"]
    assert rows[exact].equals(FRAME[exact]) and rows["age"].isna().equals(FRAME["age"].isna())
    assert (rows["spend"] == 0).equals(FRAME["spend"] == 0)
    assert (ka.metrics.column_similarities(FRAME, rows)["similarity"] > 0.98).all()
    assert (rows["age"] - FRAME["age"]).abs().mean() < 0.05
    assert stats.kstest(scores[FRAME["age"].notna(), 1], "norm").pvalue > 0.1


@pytest.mark.once
def test_a_batch_has_its_conditions_and_rare_ones_by_their_logarithm(untrained):
    conditions, samples = untrained.batches(FRAME, 20_000)[0]
    assert samples[np.arange(20_000), conditions].all()
    wanted = np.log1p(FRAME["plan"].value_counts().to_numpy())
    close(np.bincount(conditions)[:3] / 20_000, wanted / wanted.sum() / 5, 0.01)


def test_modes_are_drawn_by_their_softmax_and_pass_gradients():
    layer, noise = DrawModes([3, 2], [4]), normal(20_000, 5)
    outputs = keras.Variable(np.tile([0.0, 1, 2, 0, 0, 7], (20_000, 1)), dtype="float32")

    def draw(conditions):
        return layer([keras.ops.convert_to_tensor(outputs), noise, conditions])

    found = numpy(draw(np.zeros((20_000, 5), "float32")))
    close(found[:, :3].mean(axis=0), np.exp([0, 1, 2]) / np.exp([0, 1, 2]).sum(), 0.01)
    assert {*np.unique(found[:, :5])} == {0, 1} and (found[:, 5] == 7 * found[:, 4]).all()
    assert numpy(draw(np.eye(5, dtype="float32")[[0] * 20_000]))[:, 0].all()
    (gradient,) = gradients_of(lambda: keras.ops.sum(draw(0 * noise)[:, 0]), [outputs])
    assert gradient[:, 0].mean() > 0 > gradient[:, 2].mean() and not gradient[:, 3:].any()


@pytest.mark.once
@pytest.mark.slow
def test_it_learns_how_the_columns_go_together():
    keras.utils.set_random_seed(0)
    frame = FRAME[["plan", "spend"]]
    gan = ka.TabularGAN.from_frame(frame, units=16, latent_dim=4, average_decay=0.9)
    gan.compile(*(keras.optimizers.Adam(rate, 0.0, 0.99) for rate in (0.02, 0.04)))
    gan.fit(frame, epochs=1, steps_per_epoch=150, verbose=0)
    rows = gan.generate(4000, seed=0)
    assert ((rows["plan"] == "free") == (rows["spend"] == 0)).mean() > 0.85  # by chance, 0.58
    assert ka.metrics.column_similarities(frame, rows)["similarity"].min() > 0.85


def test_conditions_hold_and_a_saved_model_gives_the_same_rows(untrained, tmp_path):
    wanted = {"plan": "team", "seats": 2, "spend": 0, "age": None, "is_retired": True}
    rows = untrained.generate(5, wanted, seed=1)
    assert len(rows) == 5 and rows.pop("age").isna().all()
    assert all((rows[name] == wanted[name]).all() for name in wanted.keys() - {"age"})
    untrained.save(tmp_path / "gan.keras")
    loaded = keras.saving.load_model(tmp_path / "gan.keras")
    assert loaded.generate(50, seed=1).equals(untrained.generate(50, seed=1))
    assert not loaded.generate(50, seed=2).equals(untrained.generate(50, seed=1))


@pytest.mark.once
@pytest.mark.parametrize(
    "conditions, cause",
    [
        ({"plan": "gold"}, "there are: 'free', 'pro', 'team'"),
        ({"spend": 12.5}, "there are: '0.0'"),
        ({"plan": None}, "cannot be fixed at None"),
        ({"city": "Oslo"}, "no column 'city'"),
        ({"plan": ["pro", "free"]}, "is one value of 'plan'"),
        (["pro"], "must be a dict"),
    ],
)
def test_a_condition_that_cannot_be_met_is_refused(untrained, conditions, cause):
    with pytest.raises(ka.InputError, match=cause):
        untrained.generate(1, conditions)


@pytest.mark.once
def test_conditions_that_never_go_together_end_in_a_message():
    gan = ka.TabularGAN.from_frame(FRAME[["plan", "seats"]], units=2, average_decay=0)
    (bias,) = [w for w in gan.generator.weights if w.shape == (6,)]
    bias.assign([100.0, 0, 0, 100, 0, 0])
    with pytest.raises(ka.InputError, match=r"Only 0 of .* Give fewer conditions"):
        gan.generate(1, {"plan": "pro", "seats": 3})


@pytest.mark.once
@pytest.mark.parametrize("columns", [["joined"], ["plan"], [*FRAME]])
def test_a_frame_is_split_and_validated_on(columns):
    frame = FRAME[columns][:40].assign(user_id=range(40))
    with pytest.warns(UserWarning, match="cannot be generated: 'user_id'"):
        gan = ka.TabularGAN.from_frame(frame, units=4, packing=2)
    logs = gan.fit(frame, epochs=2, steps_per_epoch=2, validation_split=0.25, verbose=0).history
    assert np.isfinite(logs["val_generator_loss"]).all() and gan.step.numpy() == 4
    assert [*gan.generate(3)] == columns
    with pytest.raises(ka.InputError, match="takes no `y`"):
        gan.fit(frame, frame)


@pytest.mark.once
def test_similarities_are_their_formulas():
    other = customers(500, 1).assign(spend=lambda x: 2 * x["spend"] + 1)
    found = ka.metrics.column_similarities(FRAME, other)["similarity"]
    close(found["spend"], 1 - stats.ks_2samp(FRAME["spend"], other["spend"]).statistic)
    ages = (x["age"].fillna(1e9) for x in (FRAME, other))
    close(found["age"], 1 - stats.ks_2samp(*ages).statistic)
    real, fake = (pd.crosstab(x["plan"], x["seats"]) for x in (FRAME, other))
    gaps = real / 2000 - fake / 500
    close(found["plan"], 1 - gaps.sum(axis=1).abs().sum() / 2)
    pair = ka.metrics.pair_similarities(FRAME, other).loc["plan", "seats"]
    close(pair["similarity"], 1 - gaps.abs().sum().sum() / 2)
    close(pair["generated association"], stats.contingency.association(fake))


@pytest.mark.once
def test_copies_are_near_and_shuffled_columns_are_useless():
    test = customers(300, 1)
    assert not ka.metrics.closest_row_distances(FRAME[:50], FRAME).any()
    assert (ka.metrics.closest_row_distances(test, FRAME) > 0).mean() > 0.9
    shuffled = FRAME.apply(lambda x: x.sample(frac=1, random_state=len(x.name)).array)
    for target, chance in (("is_retired", 0.7), ("age", 0.1)):
        assert ka.metrics.utility_score(FRAME, test, target) > 0.95
        assert ka.metrics.utility_score(shuffled, test, target) < chance


@pytest.mark.once
def test_the_pictures_show_the_shares_and_the_associations():
    other = customers(500, 1)
    plan, *_ = ka.plotting.column_distributions(FRAME, other).axes
    shares = [x["plan"].value_counts(normalize=True) for x in (FRAME, other)]
    close(np.array([bar.get_width() for bar in plan.patches]), np.concatenate(shares))
    left, *_ = ka.plotting.pair_associations(FRAME, other, columns=["age", "is_retired"]).axes
    assert left.images[0].get_array()[0, 0] > 0.9


@pytest.mark.once
def test_whole_days_stay_whole_in_a_time_zone_and_as_durations():
    days = np.random.default_rng(0).integers(0, 700, 300)
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"on": dates.tz_localize("Europe/Paris"), "for": dates - dates.min()})
    rows = ka.TabularGAN.from_frame(frame, units=8, seed=0).generate(50, seed=0)
    assert rows.dtypes.equals(frame.dtypes) and rows.nunique().min() > 10
    assert not rows["on"].dt.hour.any() and not rows["for"].dt.seconds.any()
