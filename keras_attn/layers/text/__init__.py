"""Layers that embed tokens and that label them."""
