"""Writing one function as an ONNX file that is known to load."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from keras_attn.errors import InputError, import_extra
from keras_attn.exporting.endpoint import Endpoint


def write_onnx(endpoint: Endpoint, file: Path) -> None:
    runtime = import_extra("onnxruntime", "onnx", "This format")
    _teach_converter_erfc()
    endpoint.export(str(file), "onnx", False, [endpoint.specs])
    try:
        runtime.InferenceSession(file)
    except Exception as error:  # the converter writes what it does not know, and only logs that
        cause = " ".join(str(error).rpartition(" Error ")[2].split())[-200:]
        raise InputError(f"This model has no ONNX form, so use saved_model: {cause}") from error


@cache
def _teach_converter_erfc() -> None:
    """Keras' GELU, which most pretrained encoders have, is made of an operation that ONNX lacks."""
    handler = import_extra("tf2onnx.handler", "onnx", "This format")

    @handler.tf_op("Erfc")
    class Erfc:
        @classmethod
        def version_9(cls, graph: Any, node: Any, **_: Any) -> None:
            one = graph.make_const(f"{node.name}/one", np.ones((), "float32"))
            erf = graph.make_node("Erf", node.input)
            node.type = "Sub"
            graph.replace_inputs(node, [one.output[0], erf.output[0]])
