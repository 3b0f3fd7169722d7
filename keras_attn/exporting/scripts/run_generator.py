"""Generate samples:  python run.py COUNT,  or for a conditional model:  python run.py CONDITION...

A condition is a class or a sentence. Images are saved as 00001.png and on, and rows are printed.
"""

import json
import sys

import engine
import numpy as np
from description import DESCRIPTION


def encode(conditions: list) -> np.ndarray:
    shape, dtype = DESCRIPTION["conditions"]
    if "source" in DESCRIPTION:
        from tokens import UNKNOWN, Tokens, pad

        tokens = Tokens("source")
        rows = [tokens.number(tokens.split(x))[: shape[0]] or [UNKNOWN] for x in conditions]
        return pad([*rows, [0] * (shape[0] or 0)])[:-1]
    if classes := DESCRIPTION["classes"]:
        conditions = [*map(classes.index, conditions)]
    numbers = [json.loads(x) if isinstance(x, str) else x for x in conditions]
    return np.array(numbers, dtype).reshape(-1, *shape)


def generate(request: int | list, seed: int | None = None) -> np.ndarray:
    """Return so many samples, or one for each condition."""
    given = [] if isinstance(request, int) else [encode(request)]
    if width := DESCRIPTION["latent_dim"]:
        count = request if isinstance(request, int) else len(request)
        given.insert(0, np.random.default_rng(seed).standard_normal((count, width), "float32"))
    return engine.run(*given)


if __name__ == "__main__":
    arguments = sys.argv[1:] or sys.exit(__doc__)
    samples = generate(arguments if "conditions" in DESCRIPTION else int(arguments[0]))
    if "image_shape" in DESCRIPTION:
        import image_files

        for number, image in enumerate(samples, 1):
            image_files.write(image, f"{number:05}.png")
    elif "table" in DESCRIPTION:
        import tables

        tables.from_features(samples * tables.SCALES + tables.MEANS).to_csv(sys.stdout, index=False)
    else:
        np.savetxt(sys.stdout, samples.reshape(len(samples), -1), "%.7g", ",")
