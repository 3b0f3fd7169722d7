"""Place examples on the map, and print their cells.

python run.py TABLE.csv,  python run.py IMAGE...  or  python run.py < documents.txt
"""

import sys

import engine
import numpy as np
import pandas as pd
from description import DESCRIPTION


def inputs_of(examples: pd.DataFrame | list[str]) -> np.ndarray:
    if "pretrained" in DESCRIPTION:
        from pretrained_tokens import ROOM, encode, in_chunks

        return in_chunks([encode(text)[:ROOM] for text in examples])
    if "documents" in DESCRIPTION:
        from words import tf_idf

        return tf_idf(examples, DESCRIPTION["documents"])
    if "image_shape" in DESCRIPTION:
        from image_files import read

        return read(examples)
    if "table" in DESCRIPTION:
        from tables import features

        return features(examples).astype("float32")
    rows = pd.DataFrame(examples)
    return rows[DESCRIPTION["columns"] or rows.columns].replace("", np.nan).to_numpy("float32")


def assign(examples: pd.DataFrame | list[str]) -> pd.DataFrame:
    """Return each example's cell, with that cell's segment and class. -1 says that it has none."""
    shape = DESCRIPTION["shape"]
    units = engine.run(inputs_of(examples)).reshape(len(examples), len(shape))
    found = pd.DataFrame(units, columns=["row", "column"] if len(shape) == 2 else ["unit"])
    cells = np.ravel_multi_index(tuple(units.T), shape, "clip")
    for name, column in {"segments": "segment", "labels": "class"}.items():
        if DESCRIPTION[name]:
            own = np.array(DESCRIPTION[name], object).ravel()[cells]
            found[column] = np.where(units[:, 0] < 0, None, own)
    return found


if __name__ == "__main__":
    if "pretrained" in DESCRIPTION or "documents" in DESCRIPTION:
        given = [*sys.stdin]
    else:
        given = sys.argv[1:] or sys.exit(__doc__)
        if "image_shape" not in DESCRIPTION:
            given = pd.read_csv(given[0], dtype=str, keep_default_na=False)
    assign(given).to_csv(sys.stdout, index=False)
