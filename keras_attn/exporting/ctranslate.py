"""A Transformer's weights in CTranslate2's terms."""

from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_attn import limits
from keras_attn._core.types import Config
from keras_attn.alignments import Soft
from keras_attn.backend import keras_internals
from keras_attn.errors import InputError
from keras_attn.layers.attention.multi_head import MultiHead
from keras_attn.layers.text.token_embedding import TokenEmbedding
from keras_attn.models.seq2seq.seq2seq import Seq2Seq
from keras_attn.models.text.language_model import LanguageModel
from keras_attn.positions import ALiBi, Rotary, sinusoids
from keras_attn.scores import Dot, ScaledDot

_ACTIVATIONS = {"gelu": "GELU", "relu": "RELU", "silu": "SWISH", "swish": "SWISH", "tanh": "Tanh"}
_ELSEWHERE = "Export it as onnx or saved_model."


def write(model: keras.Model, folder: Path, quantization: str) -> None:
    from ctranslate2 import specs

    if not isinstance(model, Seq2Seq | LanguageModel):
        raise InputError(
            f"CTranslate2 runs translators and language models, and this is a "
            f"{type(model).__name__}. {_ELSEWHERE}"
        )
    _refuse_if(model._stack is None, "architecture=recurrent")
    _refuse_if(getattr(model, "copier", None), "copy")
    layers = keras_internals.sublayers(model)
    _refuse_if(any(getattr(layer, "quantization_mode", None) for layer in layers), "quantize")
    stack: Any
    if isinstance(model, Seq2Seq):
        encoder = specs.TransformerEncoderSpec(**_sizes(model.encoder, model))
        decoder = specs.TransformerDecoderSpec(**_sizes(model.decoder, model))
        _fill_stack(encoder, encoder.embeddings[0], model.encoder, model.source_embedding)
        stack, embedding = model.decoder, model.target_embedding
        spec = specs.TransformerSpec(encoder, decoder)
        spec.register_source_vocabulary(model.source_tokenizer.vocabulary)
        spec.register_target_vocabulary(model.target_tokenizer.vocabulary)
    else:
        stack, embedding = model.transformer, model.embedding
        decoder = specs.TransformerDecoderSpec(**_sizes(stack, model), with_encoder_attention=False)
        spec = specs.TransformerDecoderModelSpec(decoder)
        spec.register_vocabulary(model.tokenizer.vocabulary)
    _fill_stack(decoder, decoder.embeddings, stack, embedding)
    _fill_output(decoder.projection, model, embedding)
    spec.config.layer_norm_epsilon = stack.blocks[0].norms[0].epsilon
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _refuse_if(is_used: object, option: str) -> None:
    if is_used:
        raise InputError(f"CTranslate2 lacks this model's option {option}. {_ELSEWHERE}")


def _sizes(stack: Any, model: keras.Model) -> Config:
    """Return the arguments of a stack's specification, or refuse an option that has none."""
    from ctranslate2.specs import Activation

    attention, config = stack.blocks[0].attention, stack.get_config()
    position, is_alone = attention.position, isinstance(model, LanguageModel)
    _refuse_if(type(attention.score) not in (Dot, ScaledDot), f"score={_name(attention.score)}")
    _refuse_if(type(attention.alignment) is not Soft, f"alignment={_name(attention.alignment)}")
    _refuse_if(attention.sliding_window, "sliding_window")
    _refuse_if(attention.query_dense.units != stack.units, "key_dim")
    activation = config["activation"] if isinstance(config["activation"], str) else "a function"
    _refuse_if(activation not in _ACTIVATIONS, f"activation={activation}")
    sizes = {"num_layers": len(stack.blocks), "num_heads": attention.num_heads}
    sizes |= {"pre_norm": config["norm_first"], "activation": Activation[_ACTIVATIONS[activation]]}
    if attention.num_key_value_heads not in (None, attention.num_heads):
        _refuse_if(not is_alone, "num_key_value_heads in a translator")
        sizes["num_heads_kv"] = attention.num_key_value_heads
    if type(position) is Rotary and position.scaling_factor == 1:
        sizes |= {"rotary_dim": 0, "rotary_interleave": False}
        return sizes | {"rotary_base": position.max_wavelength}
    if type(position) is ALiBi and position.max_bias == 8 and is_alone:
        return sizes | {"alibi": True}
    _refuse_if(position, f"position={_name(position)}, as it is set here")
    return sizes


def _name(plugin: Any) -> str:
    return type(plugin).__name__


def _array(x: Any) -> np.ndarray:
    return np.array(ops.convert_to_numpy(x), "float32")


def _fill_stack(spec: Any, table: Any, stack: Any, embedding: TokenEmbedding) -> None:
    # Scaling and projecting an embedding is the same as looking it up in another table.
    table.weight, spec.scale_embeddings = embedding.scale * _array(embedding.table), False
    if (dense := stack.input_projection) is not None:
        table.weight = table.weight @ _array(dense.kernel) + _array(dense.bias)
    if hasattr(spec, "position_encodings"):  # whose own sinusoids are in another order
        positions = np.arange(limits.SOURCE_TOKENS + 1)
        encodings = _array(sinusoids(positions, stack.units))
        spec.position_encodings.encodings = encodings * stack.adds_sinusoids
    if stack.norm is not None:
        _fill_norm(spec.layer_norm, stack.norm)
    for layer, block in zip(spec.layer, stack.blocks, strict=True):
        _fill_attention(layer.self_attention, block.attention, block.norms[0])
        if block.cross_attention is not None:
            _fill_attention(layer.attention, block.cross_attention, block.cross_norm)
        _fill_norm(layer.ffn.layer_norm, block.norms[1])
        _fill_linear(layer.ffn.linear_0, block.feed_forward_in)
        _fill_linear(layer.ffn.linear_1, block.feed_forward_out)


def _fill_attention(spec: Any, attention: MultiHead, norm: keras.Layer) -> None:
    query, others = attention.query_dense, (attention.key_dense, attention.value_dense)
    groups = [(query, *others)] if len(spec.linear) == 2 else [(query,), others]
    for linear, group in zip(spec.linear, [*groups, (attention.output_dense,)], strict=True):
        _fill_linear(linear, *group)
    if type(attention.score) is Dot:
        spec.queries_scale = np.float32(1)
    _fill_norm(spec.layer_norm, norm)


def _fill_linear(spec: Any, *layers: keras.Layer) -> None:
    spec.weight = np.concatenate([_array(layer.kernel).T for layer in layers])
    spec.bias = np.concatenate([_array(layer.bias) for layer in layers])


def _fill_norm(spec: Any, norm: keras.Layer) -> None:
    spec.gamma, spec.beta = _array(norm.gamma), _array(norm.beta)


def _fill_output(spec: Any, model: Any, embedding: TokenEmbedding) -> None:
    """Join any projection and any tied embeddings into one layer."""
    matrices = [_array(model.projection.kernel)] if model.projection else []
    matrices += [_array(embedding.table).T] if model.tie_embeddings else []
    spec.weight = np.ascontiguousarray((np.matmul(*matrices) if matrices[1:] else matrices[0]).T)
    if model.projection and model.projection.use_bias:
        bias = _array(model.projection.bias)
        spec.bias = bias @ matrices[1] if model.tie_embeddings else bias
