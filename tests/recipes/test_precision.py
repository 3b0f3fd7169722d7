import keras
import numpy as np
import pytest

import keras_attn as ka
from tiny_runs import RUNS, write_files

pytestmark = [pytest.mark.once, pytest.mark.slow, pytest.mark.thorough]


@pytest.mark.parametrize("policy", ["mixed_bfloat16", "mixed_float16"])
@pytest.mark.parametrize("name", RUNS)
def test_every_recipe_runs_in_16_bits_and_names_its_device(keras_attn, name, policy):
    write_files()
    done = keras_attn(f"{RUNS[name]} --epochs 1 --precision {policy} --out run")
    if name in ("som", "online som"):  # whose distances are always in float32
        assert done.status == 2 and "--precision would do nothing" in done.stderr
        return
    assert done.status == 0 and f"on {ka.backend.device_name()}" in done.stderr, done.stderr
    assert keras.config.dtype_policy().name == policy
    assert np.isfinite(np.loadtxt("run/history.csv", delimiter=",", skiprows=1)).all()
