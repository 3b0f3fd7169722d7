import os
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
from keras import ops, tree

import keras_attn as ka

BACKENDS = [name for name in ("tensorflow", "jax", "torch") if find_spec(name)]


def numpy(nest):
    return tree.map_structure(ops.convert_to_numpy, nest)


def close(actual, expected, tolerance=2e-5):
    actual, expected = numpy(actual), np.asarray(numpy(expected))
    assert np.shape(actual) == expected.shape or not expected.ndim
    if tolerance and ka.backend.device_name() != "CPU":
        tolerance = max(tolerance, 1e-2)  # a GPU multiplies float32 matrices in TF32
    np.testing.assert_allclose(actual, expected, tolerance, tolerance, equal_nan=False)


def normal(*shape, seed=None):
    return np.random.default_rng(shape if seed is None else seed).normal(size=shape).astype("f4")


def gradients_of(function, variables):
    return numpy(ka.backend.differentiate(lambda: (function(), ()), variables)[1])


def lengths_mask(lengths, width):
    return np.arange(width) < np.array(lengths)[:, None]


def python(*arguments, stdin=None, cwd=None, **environment):
    """Run a new interpreter."""
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        input=stdin,
        cwd=cwd,
        capture_output=True,
        text=True,
    )


def succeeds(*arguments, **options):
    done = python(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done
