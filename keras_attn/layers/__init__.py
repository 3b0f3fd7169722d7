"""Layers, sorted by what they work on."""
