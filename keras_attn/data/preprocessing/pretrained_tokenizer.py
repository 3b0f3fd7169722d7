"""A pretrained encoder's own tokenizer, and the layout of its inputs."""

import json
from collections.abc import Sequence
from typing import Any, Self

import keras
import numpy as np

from keras_attn._core.types import Config
from keras_attn.errors import InputError, import_extra


@keras.saving.register_keras_serializable("keras_attn")
class PretrainedTokenizer:
    """Runs a model's `tokenizer.json` with the `tokenizers` library. `from_pretrained` makes one.

    Args:
        definition: The text of a `tokenizer.json`. Any padding or truncation in it is ignored.

    Attributes:
        vocabulary: The tokens by id.
        pad_id: The id of padding.
        prefix: The ids that the model expects before a text, such as that of `[CLS]`.
        separator: Those between the two texts of a pair.
        suffix: Those after a text.
        has_segments: Whether the second text of a pair has the segment id 1.

    Raises:
        InputError: If `tokenizers` is not installed, or the tokenizer has no padding token.
    """

    def __init__(self, definition: str) -> None:
        tokenizers = import_extra("tokenizers", "pretrained", "A pretrained encoder")
        self.definition = definition
        plain = json.loads(definition) | {"padding": None, "truncation": None}
        loaded = tokenizers.Tokenizer.from_str(json.dumps(plain))
        # From version 1 of the library, only a compiled tokenizer encodes.
        self._tokenizer: Any = loaded.compile() if hasattr(loaded, "compile") else loaded
        ids = self._tokenizer.get_vocab()
        tokens = {index: token for token, index in ids.items()}
        self.vocabulary = [tokens.get(index, "") for index in range(max(tokens) + 1)]
        self.pad_id = ids.get("[PAD]", ids.get("<pad>"))
        if self.pad_id is None:
            raise InputError("The tokenizer has no padding token. Give an encoder such as BERT.")
        # The special tokens are what surrounds a probe, alone and in a pair.
        probe = self.encode("a")
        single, pair = self._tokenizer.encode_batch(["a", ("a", "a")])
        start = single.ids.index(probe[0])
        self.prefix, self.suffix = single.ids[:start], single.ids[start + len(probe) :]
        second = len(pair.ids) - len(self.suffix) - len(probe)
        self.separator = pair.ids[start + len(probe) : second]
        self.has_segments = bool(pair.type_ids[second])

    def __len__(self) -> int:
        return len(self.vocabulary)

    def encode(self, text: str) -> list[int]:
        """Convert a text to token ids.

        Args:
            text: One string.

        Returns:
            The ids, without `prefix` and `suffix`.
        """
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def tokenize(self, text: str) -> list[str]:
        """Split a text into tokens.

        Args:
            text: One string.

        Returns:
            The tokens, as the vocabulary spells them.
        """
        return [self.vocabulary[index] for index in self.encode(text)]

    def in_chunks(self, ids: Sequence[int], window: int) -> tuple[np.ndarray, np.ndarray]:
        """Cut a text into chunks that each have their own `prefix` and `suffix`.

        Args:
            ids: From `encode`.
            window: The length of every chunk but the last, with its special tokens.

        Returns:
            The chunks end to end, and the position in them of each of `ids`.
        """
        room = window - len(self.prefix) - len(self.suffix)
        starts = range(0, max(1, len(ids)), room)
        chunks = [[*self.prefix, *ids[start : start + room], *self.suffix] for start in starts]
        chunk, offset = np.divmod(np.arange(len(ids)), room)
        return np.concatenate(chunks).astype("int32"), chunk * window + len(self.prefix) + offset

    def get_config(self) -> Config:
        return {"definition": self.definition}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**config)
