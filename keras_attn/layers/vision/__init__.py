"""Layers that work on images."""
