"""Loading pretrained networks and their tokenizers through keras-hub."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import keras

from keras_attn._core.types import Config, FilePath
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.errors import InputError, import_extra

_TEXT_INPUTS = {"token_ids", "padding_mask", "segment_ids"}


@contextmanager
def _loading(preset: str) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # the loaders have no common error class
        cause = str(error).strip().partition("\n")[0][:200]
        raise InputError(
            f"The preset {preset} could not be loaded. Check its name, which for a Hugging Face "
            "model is hf://OWNER/NAME. With no network, fetch its folder on another machine, and "
            f"give that path in its place. The cause: {cause}"
        ) from error


def load_backbone(preset: str, **options: Any) -> keras.Model:
    keras_hub = import_extra("keras_hub", "pretrained", preset)
    with _loading(preset):
        return keras_hub.models.Backbone.from_preset(preset, **options)


def load_text_encoder(
    preset: FilePath, freeze: bool = False, dtype: Any = None
) -> tuple[PretrainedTokenizer, keras.Model]:
    """Return the tokenizer and the backbone of a keras-hub preset, an `hf://` name or a folder."""
    preset = str(preset)
    import_extra("tokenizers", "pretrained", preset)
    with _loading(preset):  # the small file first, so that a wrong name or no network shows soon
        tokenizer = PretrainedTokenizer(_own_definition(preset) or _converted_definition(preset))
    backbone = load_backbone(preset, dtype=dtype or keras.config.dtype_policy().name)
    if not (isinstance(backbone.input, dict) and {*backbone.input} <= _TEXT_INPUTS):
        raise InputError(f"{preset} is a {type(backbone).__name__}. Give an encoder such as BERT.")
    backbone.trainable = not freeze
    return tokenizer, backbone


def _own_definition(preset: str) -> str | None:
    """Return a preset's `tokenizer.json`, if it has one in the format of `tokenizers`."""
    file = Path(preset, "tokenizer.json")
    if preset.startswith("hf://"):
        hub = import_extra("huggingface_hub", "pretrained", preset)
        try:
            file = Path(hub.hf_hub_download(preset.removeprefix("hf://"), file.name))
        except hub.errors.LocalEntryNotFoundError:  # which means that there is no network
            raise
        except hub.errors.EntryNotFoundError:
            return None
    if not file.is_file():
        return None
    text = file.read_text("utf-8")
    return text if "model" in json.loads(text) else None  # keras-hub's own has the same name


def _converted_definition(preset: str) -> str:
    """Describe a keras-hub tokenizer as the original BERT or RoBERTa tokenizer is described."""
    kinds = import_extra("keras_hub", "pretrained", preset).tokenizers
    own = kinds.Tokenizer.from_preset(preset)
    if not isinstance(own, kinds.WordPieceTokenizer | kinds.BytePairTokenizer):
        raise InputError(
            f"{preset} has no tokenizer.json, and its {type(own).__name__} cannot be converted to "
            "one. Give the same model by its hf:// name."
        )
    vocabulary = {token: own.token_to_id(token) for token in own.get_vocabulary()}
    ends = {"cls": own.start_token_id, "sep": own.end_token_id}
    marks: Config = {name: [own.id_to_token(index), index] for name, index in ends.items()}
    if isinstance(own, kinds.WordPieceTokenizer):
        model = {"type": "WordPiece", "unk_token": own.oov_token, "max_input_chars_per_word": 100}
        cleaning = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None}
        parts = {
            "normalizer": {"type": "BertNormalizer", "lowercase": own.lowercase, **cleaning},
            "pre_tokenizer": {"type": "BertPreTokenizer"},
            "post_processor": {"type": "BertProcessing", **marks},
            "model": model | {"vocab": vocabulary, "continuing_subword_prefix": "##"},
        }
    else:
        spacing = {"add_prefix_space": own.add_prefix_space, "trim_offsets": True}
        parts = {
            "pre_tokenizer": {"type": "ByteLevel", **spacing},
            "post_processor": {"type": "RobertaProcessing", **marks, **spacing},
            "model": {"type": "BPE", "vocab": vocabulary, "merges": list(own.merges)},
        }
    return json.dumps({"version": "1.0", "added_tokens": [], **parts})
