"""Recurrent encoders, decoders and cells."""
