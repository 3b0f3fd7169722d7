"""Attention layers, and the pure functions that they share."""
