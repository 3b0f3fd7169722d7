"""`TableEncoder`, and the models that take a DataFrame through it."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_attn as ka
from helpers import close


@pytest.fixture
def frame():
    random, count = np.random.default_rng(0), 60
    frame = pd.DataFrame(
        {
            "customer_id": random.permutation(1000)[:count],
            "age": random.integers(20, 70, count).astype(float),
            "plan": random.choice(["free", "pro", "team", "site"], count, p=[0.6, 0.2, 0.1, 0.1]),
            "joined": (
                pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, count), "D")
            ).strftime("%d/%m/%Y"),
            "active": random.choice(["yes", "no"], count),
            "zip": random.choice([10115, 80331], count),
            "notes": [
                f"called about {x} on visit {n}"
                for n, x in enumerate(["billing", "delivery", "login"] * 20)
            ],
            "nothing": np.nan,
        }
    )
    frame.loc[0, ["age", "plan", "joined", "active", "notes"]] = None
    return frame


@pytest.mark.once
def test_each_column_gets_its_type(frame):
    encoder = ka.TableEncoder.from_frame(frame, drop=["nothing"], types={"zip": "category"})
    assert [*encoder.types.values()] == [
        "id",
        "number",
        "category",
        "date",
        "boolean",
        "category",
        "text",
    ]
    decoded = encoder.decode(encoder.encode(frame[frame.columns[::-1]]))
    pd.testing.assert_frame_equal(decoded, frame[["age", "plan", "joined", "active", "zip"]])


@pytest.mark.once
@pytest.mark.parametrize("name", ["age", "plan", "joined", "active", "notes"])
def test_every_column_weighs_as_much_as_one_number(frame, name):
    x = ka.TableEncoder.from_frame(frame[[name]]).encode(frame)
    assert np.isnan(x[0]).all() and not np.isnan(x[1:]).any()
    close(x[1:].mean(axis=0), np.zeros(x.shape[1]))
    close(x[1:].var(axis=0).sum(), 1)


@pytest.mark.once
def test_rare_and_unseen_categories():
    common = pd.DataFrame({"town": [f"t{n}" for n in range(99)] * 3 + ["rare", "rarer"]})
    encoder = ka.TableEncoder.from_frame(common)
    x = encoder.encode(pd.DataFrame({"town": ["rare", "never seen", "t5"]}))
    assert encoder.width == 100 and [*encoder.decode(x).town] == ["(other)", "(other)", "t5"]
    encoder = ka.TableEncoder.from_frame(pd.DataFrame({"town": ["a", "b"]}))
    with pytest.warns(
        UserWarning, match="'town' has values that training did not see.* in 1 of .*'c'"
    ):
        a, b, c = encoder.encode(pd.DataFrame({"town": ["a", "b", "c"]}))
    close(np.linalg.norm(c - a), np.linalg.norm(c - b))


@pytest.mark.once
def test_the_rest_of_a_column_settles_the_day_and_the_month():
    def days_between(first, second, other="01/01/2024", **types):
        frame = pd.DataFrame({"day": [first, second, other]})
        years = ka.TableEncoder.from_frame(frame, types=types).features(frame)[:, 0]
        return round((years[1] - years[0]) * 365.2425)

    assert days_between("03/04/2024", "04/04/2024", "25/04/2024") == 1
    assert days_between("03/04/2024", "04/04/2024", "04/25/2024") == 31
    assert days_between("03/04/2024", "04/04/2024", day="date-dmy") == 1
    assert days_between("2024-03-04", "Mar 6, 2024", "2024-03-09T10:00:00+02:00") == 2
    with pytest.raises(ka.InputError, match=r"'03/04/2024'.*date-dmy or date-mdy"):
        days_between("03/04/2024", "04/04/2024")
    with pytest.raises(ka.InputError, match="day first, and with the month first"):
        days_between("13/04/2024", "04/14/2024")


@pytest.mark.once
@pytest.mark.parametrize(
    "change, message",
    [
        (lambda x: x.drop(columns="plan"), "no column 'plan'"),
        (lambda x: x.assign(age="old"), "column 'age' holds 'old'"),
        (lambda x: x.assign(active="maybe"), "neither yes nor no"),
        (lambda x: x.assign(joined="soon"), "'soon', which is not a date"),
        (lambda x: x.to_numpy(), "Expected a pandas DataFrame"),
    ],
)
def test_a_frame_that_does_not_fit_is_refused(frame, change, message):
    with pytest.raises(ka.InputError, match=message):
        ka.TableEncoder.from_frame(frame).encode(change(frame))


def test_a_map_takes_a_frame_and_saves_its_encoder(frame):
    som = ka.SOM((3, 3), seed=0)
    som.fit(frame, epochs=3, verbose=0)
    som.save("som.keras")
    loaded = keras.saving.load_model("som.keras")
    x, encoder = som.table_encoder.encode(frame[1:]), loaded.table_encoder
    prototypes = encoder.scaling.standardize(loaded.codebook.reshape(9, -1))
    close(loaded.distances(frame[1:]), np.linalg.norm(x[:, None] - prototypes, axis=-1), 1e-3)
    filled = loaded.impute(frame)
    assert filled.plan[0] in {*frame.plan[1:]} and 20 <= filled.age[0] < 70
    assert filled[1:].equals(frame[1:])


@pytest.mark.parametrize("kind", ["gan", "cgan", "vae", "cvae"])
def test_a_generative_model_takes_a_frame_and_saves_its_encoder(frame, kind):
    encoder = ka.TableEncoder.from_frame(frame, fill_missing=True)
    shape, given = (encoder.width,), [np.arange(60) % 2] if kind.startswith("c") else []
    condition = ka.networks.Classes(2) if given else None
    networks = [ka.networks.mlp_generator(shape, 2, condition, widths=[4])]
    if "gan" in kind:
        networks.append(ka.networks.mlp_discriminator(shape, condition, widths=[4]))
    else:
        networks.insert(0, ka.networks.gaussian_encoder(shape, 2, condition, filters=1))
    model = getattr(ka, kind.upper())(*networks, 2, table_encoder=encoder if given else None)
    model.compile()
    assert np.isfinite([*model.fit(*given, frame, verbose=0).history.values()]).all()
    model.save("model.keras")
    loaded = keras.saving.load_model("model.keras")
    rows = loaded.table_encoder.decode(loaded.generate([0] * 9 if given else 9), clip=True)
    assert [*rows] == ["age", "plan", "joined", "active", "zip"]
    assert {*rows.plan.dropna()} <= {*frame.plan} and rows.age.dropna().between(20, 70).all()


@pytest.mark.once
def test_networks_of_another_width_are_explained(frame):
    gan = ka.GAN(ka.networks.mlp([3]), ka.networks.mlp([1]), 2)
    gan.compile()
    with pytest.raises(ka.InputError, match="Size the networks by the `width`"):
        gan.fit(frame)


def test_durations_are_numbers():
    frame = pd.DataFrame({"wait": pd.to_timedelta([30, 90, None, 600], "s")})
    encoder = ka.TableEncoder.from_frame(frame)
    assert encoder.types == {"wait": "number"}
    pd.testing.assert_frame_equal(encoder.decode(encoder.encode(frame)), frame)


def test_the_order_of_dates_can_be_set_for_later_frames():
    encoder = ka.TableEncoder.from_frame(pd.DataFrame({"day": ["2024-01-20", "2024-06-20"]}))
    later = pd.DataFrame({"day": ["03/04/2024"]})
    with pytest.raises(ka.InputError, match="date-dmy"):
        encoder.encode(later)
    for day_first, expected in [(True, "2024-04-03"), (False, "2024-03-04")]:
        encoder.set_date_order("day", day_first)
        assert encoder.decode(encoder.encode(later))["day"].tolist() == [expected]


def test_a_category_in_two_spellings_gets_a_warning():
    with pytest.warns(UserWarning, match="has both 'Oslo' and 'OSLO"):
        ka.TableEncoder.from_frame(pd.DataFrame({"town": ["Oslo"] * 8 + ["OSLO."]}))


@pytest.mark.parametrize("values", [[1, 1, 1, "1", "1", "a", "b"], ["a", "a", "a ", "b"]])
def test_two_spellings_of_a_category_do_not_shift_the_others(values):
    frame = pd.DataFrame({"c": pd.Series(values, dtype=object)})
    encoder = ka.TableEncoder.from_frame(frame, types={"c": "category"})
    decoded = encoder.decode(encoder.encode(frame))["c"]
    assert [*map(str, decoded)] == [str(x).strip() for x in values]
