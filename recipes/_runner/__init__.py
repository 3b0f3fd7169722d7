"""What all recipes share. `recipe.py` has the course of a run."""

from keras_attn_recipes._runner import backend_noise as backend_noise
