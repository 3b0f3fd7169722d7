"""Layers, one a file, beside the pure functions that they share."""
