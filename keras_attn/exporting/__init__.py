"""Writing a model, its vocabulary or schema and a script as a folder that runs without Keras."""

from keras_attn.exporting.folder import export

__all__ = ["export"]
