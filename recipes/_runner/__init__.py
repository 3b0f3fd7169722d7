"""What all recipes share. `recipe.py` has the course of a run."""

from keras_attn_recipes._runner import backend_noise as backend_noise
from keras_attn_recipes._runner.options import Training as Training
from keras_attn_recipes._runner.program import say as say
from keras_attn_recipes._runner.recipe import Recipe as Recipe
from keras_attn_recipes._runner.training import schedule as schedule
