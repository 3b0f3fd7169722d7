"""A generated table that needs no download."""

import numpy as np

from keras_attn.data.readers.examples import Examples, Reader
from keras_attn.data.readers.table import Table


def generate_clusters(count: int, seed: int = 0) -> Examples:
    """Generate a table with the columns `x1` to `x4`, from five Gaussian clusters, `A` to `E`.

    Args:
        count: The number of rows.
        seed: The seed for every random draw.

    Returns:
        Examples whose values are (count, 4), labelled with their cluster.
    """
    generator = np.random.default_rng(seed)
    centres = 5 * np.vstack([np.eye(4), -np.ones(4) / 3])
    members = generator.integers(5, size=count)
    points = centres[members] + generator.normal(size=(count, 4))
    rows = [[*map("{:.3f}".format, p), "ABCDE"[m]] for p, m in zip(points, members, strict=True)]
    table = Table("clusters", ["x1", "x2", "x3", "x4", "cluster"], rows, [])
    return Reader(label="cluster").from_table(table)
