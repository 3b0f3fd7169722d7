"""Classify images:  python run.py IMAGE..."""

import sys

import engine
import image_files
from description import DESCRIPTION


def classify(files: list[str]) -> list:
    return [DESCRIPTION["classes"][x] for x in engine.run(image_files.read(files)).argmax(axis=1)]


if __name__ == "__main__":
    for file in sys.argv[1:] or sys.exit(__doc__):
        print(*classify([file]))
