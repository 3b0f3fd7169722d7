"""A plugin for keras-attn. Import nothing here: `keras-attn --help` would have to wait for it."""
