"""Loads Keras with oneDNN's convolutions, for the recipes that spend their time in convolutions.

TensorFlow leaves them off on most processors but Intel's latest, where its own take twice as long.
It reads the setting as it is imported, so a recipe imports this module before any other.
"""

import os
import sys
from importlib import import_module

_SETTING = "TF_ENABLE_ONEDNN_OPTS"

if _SETTING not in os.environ and "keras" not in sys.modules:
    os.environ[_SETTING] = "1"
    import_module("keras_attn_recipes._runner")
    if "tensorflow" not in sys.modules:  # for the reason in `backend_noise`
        os.environ[_SETTING] = "0"
