"""Pictures. Each function gives a matplotlib `Figure`, and saves it if given a `path`."""

from keras_attn.plotting.curves import learning_curves
from keras_attn.plotting.heat import heat_map

__all__ = ["heat_map", "learning_curves"]
