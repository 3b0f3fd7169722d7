"""Plots. Each function returns a matplotlib `Figure` or HTML, and saves it if given a `path`."""

from keras_attn.plotting.curves import learning_curves
from keras_attn.plotting.gaze import glimpse_paths, word_attention
from keras_attn.plotting.heat_maps import heat_map, memory_heads
from keras_attn.plotting.maps import (
    class_map,
    component_planes,
    hit_map,
    prototype_images,
    u_matrix,
    word_map,
)
from keras_attn.plotting.page import entity_page, shaded_page
from keras_attn.plotting.report import report_page
from keras_attn.plotting.samples import image_grid, latent_arithmetic, latent_interpolation

__all__ = [
    "class_map",
    "component_planes",
    "entity_page",
    "glimpse_paths",
    "heat_map",
    "hit_map",
    "image_grid",
    "latent_arithmetic",
    "latent_interpolation",
    "learning_curves",
    "memory_heads",
    "prototype_images",
    "report_page",
    "shaded_page",
    "u_matrix",
    "word_attention",
    "word_map",
]
