"""What the text models do alike with their inputs: embed them, batch them and check them."""

from collections.abc import Iterable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np
from keras import ops, tree

from keras_attn import backend
from keras_attn._core.compile_cache import Compiled
from keras_attn._core.random import integer_seed
from keras_attn._core.types import Config, Nest
from keras_attn.data.batching.buckets import by_length
from keras_attn.data.batching.tokens import check_pairs, length_of, stack
from keras_attn.data.preprocessing.tokenizer import Tokenizer, as_texts
from keras_attn.errors import InputError, check_positive, check_rate
from keras_attn.layers.text.token_embedding import TokenEmbedding, vector_width

Piece = tuple[np.ndarray, np.ndarray]
"""Ids, and the next id of each, which is padding within a prompt."""


def make_embedding(
    tokenizer: Tokenizer, settings: Config, vectors: Any, dtype: Any
) -> TokenEmbedding:
    """Return a text model's embedding, and fill in the width and the seed of its settings."""
    check_positive(**{name: settings[name] for name in ("units", "num_layers", "embedding_dim")})
    check_rate(dropout=settings["dropout"])
    usual_width = settings["units"] if vectors is None else vector_width(vectors)
    width = settings["embedding_dim"] = settings["embedding_dim"] or usual_width
    seed = settings["seed"] = integer_seed(settings["seed"])
    options = {"seed": sublayer_seed(seed, 0), "name": "embedding", "dtype": dtype}
    embedding = TokenEmbedding(len(tokenizer), width, settings["dropout"], **options)
    if vectors is not None:
        embedding.load(vectors, tokenizer.vocabulary)
    return embedding


def sublayer_seed(seed: int, number: int) -> int:
    return int(np.random.default_rng([seed, number]).integers(2**30))


def shape_budget(buckets: int) -> int | None:
    """Limit the number of batch shapes only on a backend that compiles each."""
    return buckets if backend.compiles_each_shape() else None


def run_by_length(
    function: Compiled, texts: Sequence[Nest], pad_id: int, batch_size: int
) -> list[Nest]:
    """Run a function on padded batches, and return each text's row. The rows are still padded."""
    found: list[Nest] = [None] * len(texts)
    for rows, length, count in by_length([length_of(text) for text in texts], batch_size):
        outputs = function(stack([texts[row] for row in rows], length, count, pad_id))
        outputs = tree.map_structure(ops.convert_to_numpy, outputs)
        for place, row in enumerate(rows):
            found[row] = tree.map_structure(itemgetter(place), outputs)
    return found


def require_attention(attention: Any, return_attention: bool) -> None:
    if return_attention and attention is None:
        raise InputError("This model has no attention, so it has no weights to return.")


def cut_texts(
    tokenizer: Tokenizer, context: int, texts: Iterable[str], prompts: Iterable[str] | None
) -> list[list[Piece]]:
    """Encode each text after its prompt, and cut it into pieces of at most `context` tokens."""
    texts = as_texts(texts)
    if prompts is not None:
        check_pairs(prompts := as_texts(prompts), texts)
    pad_id, _, start_id, end_id = tokenizer.special_ids
    found = []
    for prompt, text in zip(prompts or [""] * len(texts), texts, strict=True):
        given, own = tokenizer.encode(prompt), encode_after(tokenizer, prompt, text)
        inputs = np.array([start_id, *given, *own], "int32")
        targets = np.array([*[pad_id] * len(given), *own, end_id], "int32")
        cuts = range(context, len(inputs), context)
        found.append([*zip(np.split(inputs, cuts), np.split(targets, cuts), strict=True)])
    return found


def encode_after(tokenizer: Tokenizer, prompt: str, text: str) -> list[int]:
    """Encode a continuation. In characters, a space where it meets its prompt is a token."""
    is_spaced = prompt.strip() and text.strip() and (prompt[-1].isspace() or text[0].isspace())
    is_token = tokenizer.tokens == "char" and tokenizer.version > 1  # as its training had it
    space = [tokenizer.id_of(" ")] if is_spaced and is_token else []
    return [*space, *tokenizer.encode(text)]
