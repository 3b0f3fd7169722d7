"""Run the model on an array for each input:  python run.py INPUT.npy... > output.npy"""

import sys

import engine
import numpy as np

if __name__ == "__main__":
    inputs = map(np.load, sys.argv[1:] or sys.exit(__doc__))
    found = engine.run(*(x.astype("float32" if x.dtype.kind == "f" else "int32") for x in inputs))
    np.save(sys.stdout.buffer, found)
