"""What the converter from TensorFlow to ONNX lacks."""

from functools import cache
from typing import Any

import numpy as np

from keras_attn.errors import import_extra


@cache
def prepare_onnx() -> None:
    """Keras' GELU, which most pretrained encoders have, is made of an operation that ONNX lacks."""
    handler = import_extra("tf2onnx.handler", "onnx", "Exporting to ONNX")

    @handler.tf_op("Erfc")
    class Erfc:
        @classmethod
        def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
            one = graph.make_const(f"{node.name}/one", np.ones((), "float32"))
            erf = graph.make_node("Erf", node.input)
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])
