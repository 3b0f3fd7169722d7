"""Tiny pretrained encoders with random weights, in the two formats that users have."""

import json
import string

import numpy as np
import pytest

import keras_attn as ka

WINDOW, WIDTH = 16, 8
_WORDS = sorted({word for words in ka.data.generate_reviews(300)[0] for word in words})
_PIECES = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *",!_"]
VOCABULARY = [*dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_WORDS, *_PIECES])]


def hugging_face_folder(folder):
    """Write a BERT of one layer, as `transformers` would save it."""
    pytest.importorskip("keras_hub")
    from safetensors.numpy import save_file

    folder.mkdir(exist_ok=True)
    sizes = {"vocab_size": len(VOCABULARY), "hidden_size": WIDTH, "intermediate_size": WIDTH}
    sizes |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": WINDOW}
    config = {"model_type": "bert", "type_vocab_size": 2, "hidden_dropout_prob": 0.1, **sizes}
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "tokenizer.json").write_text(definition())
    random, weights = np.random.default_rng(0), {}
    for name, rows in {"word": len(VOCABULARY), "position": WINDOW, "token_type": 2}.items():
        weights[f"embeddings.{name}_embeddings.weight"] = random.normal(size=(rows, WIDTH))
    layer = "encoder.layer.0"
    dense = [f"{layer}.attention.self.{name}" for name in ("query", "key", "value")]
    dense += [f"{layer}.{name}.dense" for name in ("attention.output", "intermediate", "output")]
    for name in (*dense, "pooler.dense"):
        weights[f"{name}.weight"] = random.normal(0, 0.2, (WIDTH, WIDTH))
        weights[f"{name}.bias"] = np.zeros(WIDTH)
    for name in ("embeddings", f"{layer}.attention.output", f"{layer}.output"):
        for scale, offset in (("weight", "bias"), ("gamma", "beta")):
            weights[f"{name}.LayerNorm.{scale}"] = np.ones(WIDTH)
            weights[f"{name}.LayerNorm.{offset}"] = np.zeros(WIDTH)
    tensors = {f"bert.{name}": x.astype("float32") for name, x in weights.items()}
    save_file(tensors, folder / "model.safetensors")
    return folder


def definition():
    """Its padding and truncation are those of a sentence encoder's file, and must be ignored."""
    ids = {token: index for index, token in enumerate(VOCABULARY)}
    cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
    model = {"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##"}
    parts = {
        "version": "1.0",
        "truncation": {"max_length": 4, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer", "lowercase": True, **cleaning},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": {**model, "max_input_chars_per_word": 100, "vocab": ids},
    }
    return json.dumps(parts)


def keras_hub_folder(folder, kind):
    """Write a DistilBERT or a RoBERTa, whose padding is 1, as keras-hub saves a preset."""
    models = pytest.importorskip("keras_hub").models
    if kind == "roberta":
        tokens = ["<s>", "<pad>", "</s>", "<mask>", "\u0120", *string.ascii_letters, "_", "\u0120a"]
        vocabulary = {token: index for index, token in enumerate(tokens)}
        tokenizer, backbone = (
            models.RobertaTokenizer(vocabulary, ["\u0120 a"]),
            models.RobertaBackbone,
        )
    else:
        tokenizer = models.DistilBertTokenizer(VOCABULARY, lowercase=True)
        backbone = models.DistilBertBackbone
    size = tokenizer.vocabulary_size()
    backbone(size, 1, 2, WIDTH, WIDTH, max_sequence_length=WINDOW).save_to_preset(folder)
    tokenizer.save_to_preset(folder)
    return folder
