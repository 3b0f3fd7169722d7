"""Plots. Each function returns a matplotlib `Figure` or HTML, and saves it if given a `path`.

Given `ax` or `axes`, a function draws there, in the style of that figure, which may be pyplot's.
"""

from keras_attn.plotting.curves import learning_curves
from keras_attn.plotting.forecasts import errors_by_horizon, forecast, forecast_weights
from keras_attn.plotting.gaze import glimpse_paths, word_attention
from keras_attn.plotting.heat_maps import heat_map, memory_heads
from keras_attn.plotting.map_images import nearest_images, prototype_images
from keras_attn.plotting.map_labels import cell_names, class_map, segment_map, word_map
from keras_attn.plotting.map_page import explorer
from keras_attn.plotting.map_values import cell_values, component_planes, hit_map, u_matrix
from keras_attn.plotting.page import entity_page, shaded_page
from keras_attn.plotting.report import report_page
from keras_attn.plotting.samples import (
    image_grid,
    latent_animation,
    latent_arithmetic,
    latent_interpolation,
    nearest_neighbors,
)
from keras_attn.plotting.tables import column_distributions, pair_associations

__all__ = [
    "cell_names",
    "cell_values",
    "class_map",
    "column_distributions",
    "component_planes",
    "entity_page",
    "errors_by_horizon",
    "explorer",
    "forecast",
    "forecast_weights",
    "glimpse_paths",
    "heat_map",
    "hit_map",
    "image_grid",
    "latent_animation",
    "latent_arithmetic",
    "latent_interpolation",
    "learning_curves",
    "memory_heads",
    "nearest_images",
    "nearest_neighbors",
    "pair_associations",
    "prototype_images",
    "report_page",
    "segment_map",
    "shaded_page",
    "u_matrix",
    "word_attention",
    "word_map",
]
