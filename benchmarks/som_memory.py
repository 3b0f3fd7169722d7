"""Peak memory of a 100x100 map on a million rows of 50 columns, beyond the rows themselves.

    python benchmarks/som_memory.py

The figure is the whole process's, with Keras and its backend in it. It needs Linux.
"""

import resource
import time

import numpy as np

import keras_attn as ka


def peak_gigabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def main() -> None:
    imported = peak_gigabytes()
    x = np.random.default_rng(0).standard_normal((1_000_000, 50), "float32")
    began = time.perf_counter()
    som = ka.SOM((100, 100), seed=0)
    som.compile()
    som.fit(x, epochs=10, verbose=0)
    print(
        f"{peak_gigabytes() - x.nbytes / 1e9:.2f} GB beyond the data, of which importing took "
        f"{imported:.2f} GB; {time.perf_counter() - began:.0f} seconds"
    )


if __name__ == "__main__":
    main()
