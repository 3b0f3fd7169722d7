"""Generate the rows of a table:  python run.py COUNT > rows.csv"""

import sys
from statistics import NormalDist

import engine
import numpy as np
import pandas as pd
import tables
from description import DESCRIPTION


def generate(count: int, seed: int | None = None) -> pd.DataFrame:
    random, chances = np.random.default_rng(seed), DESCRIPTION["chances"]
    conditions = random.choice(len(chances), count, p=chances).astype("int32")
    noise = np.random.default_rng(random.integers(2**31))
    latents = noise.standard_normal((count, DESCRIPTION["latent_dim"]), "float32")
    # A sample has a one-hot mode for each column, and then the normal scores of its numbers.
    ends = np.cumsum([own["size"] for own in DESCRIPTION["modes"]])
    *parts, scores = np.split(engine.run(latents, conditions), ends, axis=1)
    ranks, blocks = iter(np.vectorize(NormalDist().cdf, [float])(scores).T), []
    for column, own, part in zip(tables.TABLE["columns"], DESCRIPTION["modes"], parts, strict=True):
        modes = part.argmax(axis=1)
        block = np.eye(own["size"])[modes]
        if column["type"] != "category":
            numbers = np.append(own["masses"], [0, 0])[modes]
            if size := len(own["quantiles"]):
                others = np.interp(size * next(ranks) - 0.5, np.arange(size), own["quantiles"])
                numbers = np.where(modes == len(own["masses"]), others, numbers)
            block = np.c_[numbers, block[:, -1]] if column["marks_missing"] else numbers[:, None]
        blocks.append(block)
    return tables.from_features(np.hstack(blocks))


if __name__ == "__main__":
    generate(int((sys.argv[1:] or sys.exit(__doc__))[0])).to_csv(sys.stdout, index=False)
