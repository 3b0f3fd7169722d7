"""Attention layers and models for Keras 3, on TensorFlow, JAX and PyTorch."""

from keras_attn import alignments, data, decoding, metrics, registry, scores
from keras_attn.data.tokenizer import Tokenizer
from keras_attn.errors import InputError
from keras_attn.layers.attention import Attention
from keras_attn.layers.attention_decoder import AttentionDecoder
from keras_attn.layers.attention_pooling import AttentionPooling
from keras_attn.layers.bahdanau_attention import BahdanauAttention
from keras_attn.layers.inspection import attention_weights
from keras_attn.layers.luong_attention import LuongAttention
from keras_attn.layers.multi_head import MultiHead
from keras_attn.layers.self_attention import SelfAttention
from keras_attn.models.seq2seq import Seq2Seq
from keras_attn.registry import available, get, register
