"""Caption photos:  python run.py PHOTO...

A model that was saved without a backbone takes a .npy file of each photo's features.
"""

import sys

import engine
import numpy as np
from description import DESCRIPTION
from tokens import Tokens

TOKENS = Tokens("target")


def caption(files: list[str]) -> list[str]:
    if "image_shape" in DESCRIPTION:
        import image_files

        inputs = image_files.read(files, stretch=True)
    else:
        inputs = np.array([*map(np.load, files)], "float32")
    return [*map(TOKENS.join, engine.search(inputs, [DESCRIPTION["max_length"]] * len(files)))]


if __name__ == "__main__":
    for file in sys.argv[1:] or sys.exit(__doc__):
        print(*caption([file]))
