"""Self-organizing maps. `rules.py` has the update rules, and `training.py` applies them."""

from keras_attn.models.som.som import SOM as SOM
