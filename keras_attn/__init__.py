"""Attention layers and models for Keras 3, on TensorFlow, JAX and PyTorch."""

from importlib import import_module
from types import ModuleType

from keras_attn import (
    alignments,
    callbacks,
    data,
    decoding,
    distributing,
    gan_losses,
    gan_penalties,
    image_tasks,
    latents,
    lattices,
    limits,
    metrics,
    neighborhoods,
    networks,
    optimizers,
    plotting,
    positions,
    registry,
    reinforce,
    schedules,
    scores,
    testing,
)
from keras_attn._core import old_paths
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.distributing import distribute
from keras_attn.errors import InputError
from keras_attn.exporting import export
from keras_attn.layers.attention.bahdanau import AttentionPooling, BahdanauAttention, GatedAttention
from keras_attn.layers.attention.base import Attention
from keras_attn.layers.attention.copy_attention import CopyAttention
from keras_attn.layers.attention.inspection import attention_weights
from keras_attn.layers.attention.luong import LuongAttention
from keras_attn.layers.attention.multi_head import MultiHead, SelfAttention
from keras_attn.layers.recurrent.attention_decoder import AttentionDecoder
from keras_attn.layers.recurrent.ntm_cell import NTMCell
from keras_attn.layers.som import SOMLayer
from keras_attn.layers.text.crf import CRF
from keras_attn.layers.transformer.stacks import TransformerDecoder, TransformerEncoder
from keras_attn.layers.vision.augmentation import DiffAugment
from keras_attn.layers.vision.glimpse import GlimpseNetwork, GlimpseSensor
from keras_attn.models.forecasting.forecaster import Forecaster
from keras_attn.models.gan import GAN
from keras_attn.models.gan.gan import CGAN
from keras_attn.models.gan.tabular import TabularGAN
from keras_attn.models.glimpse import RecurrentAttentionModel
from keras_attn.models.seq2seq import Seq2Seq
from keras_attn.models.seq2seq.captioner import Captioner
from keras_attn.models.som import SOM
from keras_attn.models.som.deep_som import DeepSOM
from keras_attn.models.som.embedder import Embedder
from keras_attn.models.som.som import CompetitiveLearning
from keras_attn.models.text.language_model import LanguageModel
from keras_attn.models.text.tagger import Entity, Tagger
from keras_attn.models.text.text_classifier import TextClassifier
from keras_attn.models.vae import VAE
from keras_attn.models.vae.vae import CVAE
from keras_attn.models.warm_start import warm_start
from keras_attn.registry import available, get, register
from keras_attn.saving import as_float32, load_model

__version__ = "0.1.0"

__all__ = [
    "CGAN",
    "CRF",
    "CVAE",
    "GAN",
    "SOM",
    "VAE",
    "Attention",
    "AttentionDecoder",
    "AttentionPooling",
    "BahdanauAttention",
    "Captioner",
    "CompetitiveLearning",
    "CopyAttention",
    "DeepSOM",
    "DiffAugment",
    "Embedder",
    "Entity",
    "Forecaster",
    "GatedAttention",
    "GlimpseNetwork",
    "GlimpseSensor",
    "InputError",
    "LanguageModel",
    "LuongAttention",
    "MultiHead",
    "NTMCell",
    "PretrainedTokenizer",
    "RecurrentAttentionModel",
    "SOMLayer",
    "SelfAttention",
    "Seq2Seq",
    "TableEncoder",
    "TabularGAN",
    "Tagger",
    "TextClassifier",
    "Tokenizer",
    "TransformerDecoder",
    "TransformerEncoder",
    "alignments",
    "as_float32",
    "attention_weights",
    "available",
    "callbacks",
    "data",
    "decoding",
    "distribute",
    "distributing",
    "export",
    "gan_losses",
    "gan_penalties",
    "get",
    "image_tasks",
    "latents",
    "lattices",
    "limits",
    "load_model",
    "metrics",
    "neighborhoods",
    "networks",
    "optimizers",
    "plotting",
    "positions",
    "register",
    "reinforce",
    "schedules",
    "scores",
    "testing",
    "warm_start",
]


def __getattr__(name: str) -> ModuleType:
    if name == "sklearn":  # scikit-learn takes a second to import
        return import_module("keras_attn.sklearn")
    raise AttributeError(f"module 'keras_attn' has no attribute {name!r}")


old_paths.install()
# Last, so that plugins find every name above; and now, because Keras' loader never asks for them.
registry.load_plugins()
