"""The `keras-attn` command and its recipes. Importing this package does not import Keras."""

import os

# Standard error is for progress and for one clear message, not for a backend's start-up notes.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
