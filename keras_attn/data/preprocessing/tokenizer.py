"""From text to token ids and back."""

import base64
import io
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any, Self

import keras
import regex

from keras_attn._core.types import Config
from keras_attn.errors import InputError, check_choice, check_positive

SPECIAL_TOKENS = ("<pad>", "<unk>", "<s>", "</s>")

_JOINER = "\uffed"
_SPACE = "\u2581"  # sentencepiece's mark for the start of a word
# Scripts that are written without spaces are split into characters, as punctuation is.
WORD = r"[\w--[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]+"


@keras.saving.register_keras_serializable("keras_attn")
class Tokenizer:
    """A vocabulary of words, characters or subwords. Make one with `from_texts`.

    Decoding gives the text back, but for unknown tokens and for runs of white space, which become
    one space. `"word"` splits punctuation off, and marks with `￭` each side on which it touched a
    neighbour, so a word has one id wherever it stands.

    ```python
    tokenizer = ka.Tokenizer.from_texts(["Dogs run, cats nap."])
    assert tokenizer.tokenize("cats run.") == ["cats", "run", "￭."]
    assert tokenizer.decode(tokenizer.encode("cats run.")) == "cats run."
    ```

    Args:
        vocabulary: The tokens in order. The special and the reserved ones are put ahead of them.
        tokens: How a text is split, as `"word"`, `"char"`, `"subword"` or `"space"`.
        lowercase: Whether to put texts in lower case.
        reserved: Tokens such as `"[SEP]"` that are always known and never split or lowercased.
        subword_model: For `"subword"`, the sentencepiece model in base64.
        version: 1 splits `<unk>` and learns no bytes, as version 0.1.0 did for its models.

    Attributes:
        vocabulary: The tokens by id. It starts with padding, unknown, start and end.

    Raises:
        InputError: If `tokens` is unknown.
    """

    pad_id, unknown_id, start_id, end_id = range(4)
    version = 1  # of a pickle that has none

    def __init__(
        self,
        vocabulary: Sequence[str],
        tokens: str = "word",
        lowercase: bool = False,
        reserved: Sequence[str] = (),
        subword_model: str | None = None,
        version: int = 2,
    ) -> None:
        check_choice("tokens", tokens, ("word", "char", "subword", "space"))
        self.vocabulary = list(dict.fromkeys([*SPECIAL_TOKENS, *reserved, *vocabulary]))
        self.tokens = tokens
        self.lowercase = lowercase
        self.reserved = list(reserved)
        self.subword_model = subword_model
        self.version = version
        self._ids = {
            token: i for i, token in enumerate(self.vocabulary) if i not in self.special_ids
        }
        longest_first = sorted(self._whole_tokens, key=len, reverse=True)
        self._reserved = "|".join(map(regex.escape, longest_first)) or "(?!)"
        # An entity such as `&apos;`, which Moses leaves in a text, is one mark.
        self._words = regex.compile(rf"(?V1){self._reserved}|({WORD})|&#?\w+;|(?=\S)\X")
        self._characters = regex.compile(rf"{self._reserved}|.")
        if subword_model is not None:
            from sentencepiece import SentencePieceProcessor

            self._subwords = SentencePieceProcessor(model_proto=base64.b64decode(subword_model))

    @property
    def _whole_tokens(self) -> list[str]:
        """Those that are never split. Corpora such as WikiText write `<unk>` for a rare word."""
        return self.reserved if self.version == 1 else [*self.reserved, "<unk>"]

    @classmethod
    def from_texts(
        cls,
        texts: Iterable[str | Sequence[str]],
        tokens: str = "word",
        *,
        vocabulary_size: int | None = None,
        min_count: int = 1,
        lowercase: bool = False,
        reserved: Sequence[str] = (),
        version: int = 2,
    ) -> Self:
        """Learn a vocabulary.

        Args:
            texts: The training texts. With `"space"`, each may be a list of its words, which may
                then hold spaces.
            tokens: `"word"`, `"char"`, `"subword"` for sentencepiece's byte-pair encoding (BPE), or
                `"space"` for a text that is split at its spaces alone.
            vocabulary_size: The most tokens to keep, special ones included. By default all words or
                characters, and 8,000 subwords. If there is room, 256 of the subwords are bytes,
                which spell any character that the texts lack.
            min_count: Leave out words or characters seen fewer times.
            lowercase: Whether to put texts in lower case.
            reserved: Tokens such as `"[SEP]"` that are always known and never split or lowercased.
            version: As for the class.

        Returns:
            The new tokenizer.

        Raises:
            InputError: If a setting is not valid, there is no text, no token occurs `min_count`
                times, or a subword vocabulary is too small for the text's characters.
        """
        check_positive(vocabulary_size=vocabulary_size, min_count=min_count)
        splitter = cls((), tokens, lowercase, reserved, version=version)
        given = texts if isinstance(texts, str) else list(texts)
        are_words = tokens == "space" and all(isinstance(text, list) for text in given)
        strings = as_texts(chain(*given) if are_words else given)  # type: ignore[arg-type]
        if not (strings := [text for text in strings if text.strip()]):
            raise InputError("There is no text to learn a vocabulary from.")
        if tokens == "subword":
            cleaned = [splitter._clean(text) for text in strings]
            pieces, model = _learn_subwords(cleaned, vocabulary_size or 8000, reserved, version)
            return cls(pieces, tokens, lowercase, reserved, model, version)
        counts = Counter(
            map(splitter._clean, strings)
            if are_words
            else chain.from_iterable(map(splitter.tokenize, strings))
        )
        frequent = [token for token, count in counts.most_common() if count >= min_count]
        if not frequent:
            raise InputError(f"No token occurs {min_count} times. Lower `min_count`.")
        kept = list(dict.fromkeys([*splitter.vocabulary, *frequent]))[:vocabulary_size]
        return cls(kept, tokens, lowercase, reserved, version=version)

    def extended(self, texts: Iterable[str | Sequence[str]], min_count: int = 1) -> Self:
        """Add the tokens of new texts. Every old token keeps its id.

        Args:
            texts: As for `from_texts`.
            min_count: Leave out new words or characters seen fewer times.

        Returns:
            A new tokenizer. One of subwords can already spell new words, and is returned as it is.
        """
        check_positive(min_count=min_count)
        if self.tokens == "subword":
            return self
        split = (self.tokenize(x) if isinstance(x, str) else map(self._clean, x) for x in texts)
        counts = Counter(chain.from_iterable(split))
        new = [token for token, count in counts.most_common() if count >= min_count]
        return type(self)(**{**self.get_config(), "vocabulary": [*self.vocabulary, *new]})

    def __len__(self) -> int:
        return len(self.vocabulary)

    @property
    def vocabulary_size(self) -> int:
        """The number of tokens, with the special ones."""
        return len(self)

    @property
    def special_ids(self) -> tuple[int, int, int, int]:
        """The ids of padding, and of the unknown, the start and the end token."""
        return self.pad_id, self.unknown_id, self.start_id, self.end_id

    def tokenize(self, text: str) -> list[str]:
        """Split a text into tokens.

        Args:
            text: One string.

        Returns:
            The tokens, whether or not they are in the vocabulary.

        Raises:
            InputError: If `text` is not a string.
        """
        if not isinstance(text, str):
            raise InputError(f"Expected one string. Received: {type(text).__name__}")
        text = self._clean(text)
        if self.tokens == "subword":
            return self._subwords.encode(text, out_type=str)
        if self.tokens == "char":
            return self._characters.findall(text)
        if self.tokens == "space":
            return text.split()
        padded, tokens = f" {text} ", []
        for match in self._words.finditer(padded):
            token = match[0]
            if not (match[1] or token in self._whole_tokens):
                left = "" if padded[match.start() - 1] == " " else _JOINER
                right = "" if padded[match.end()] == " " else _JOINER
                token = left + token + right
            tokens.append(token)
        return tokens

    def detokenize(self, tokens: Iterable[str]) -> str:
        """Join tokens into a text.

        Args:
            tokens: Tokens as `tokenize` returns them.

        Returns:
            The text, with its spacing restored.
        """
        if self.tokens == "word":
            return regex.sub(f" ?{_JOINER}+(?: {_JOINER}*)?", "", " ".join(tokens))
        if self.tokens == "space":
            return " ".join(tokens)
        text = b"".join(map(_as_bytes, tokens)).decode(errors="replace")
        return text if self.tokens == "char" else " ".join(text.replace(_SPACE, " ").split())

    def encode(self, text: str) -> list[int]:
        """Convert a text to token ids.

        Args:
            text: One string.

        Returns:
            The ids, with no start or end token.

        Raises:
            InputError: If `text` is not a string.
        """
        return [*map(self.id_of, self.tokenize(text))]

    def id_of(self, token: str) -> int:
        """Look up one token.

        Args:
            token: The token.

        Returns:
            Its id, or `unknown_id` if it is a special token or is not in the vocabulary.
        """
        return self._ids.get(token, self.unknown_id)

    def decode(self, ids: Iterable[int]) -> str:
        """Convert token ids to a text.

        Args:
            ids: The ids of one text, (T,).

        Returns:
            The text up to the first end token, without padding and start tokens.

        Raises:
            InputError: If an id is outside the vocabulary.
        """
        tokens = []
        for index in map(int, ids):
            if index == self.end_id:
                break
            if not 0 <= index < len(self):
                raise InputError(f"Expected ids from 0 to {len(self) - 1}. Received: {index}")
            if index not in (self.pad_id, self.start_id):
                tokens.append(self.vocabulary[index])
        return self.detokenize(tokens)

    def _clean(self, text: str) -> str:
        text = " ".join(unicodedata.normalize("NFC", text).split())
        if not self.lowercase:
            return text
        parts = regex.split(f"({self._reserved})", text)
        return "".join(part if part in self.reserved else part.lower() for part in parts)

    def get_config(self) -> Config:
        names = ("vocabulary", "tokens", "lowercase", "reserved", "subword_model", "version")
        return {name: getattr(self, name) for name in names}

    @classmethod
    def from_config(cls, config: Config) -> Self:
        return cls(**{"version": 1, **config})


def without_marks(token: str) -> str:
    """Strip the marks by which a token records its spacing."""
    return token.strip(f"{_JOINER}{_SPACE} ")


def spellings(tokenizer: Tokenizer, tokens: Sequence[str]) -> list[str]:
    """Return the text that each token adds, with any space before it. Special ones add none."""
    if tokenizer.tokens in ("word", "space"):
        texts = [("" if x.startswith(_JOINER) else " ") + x.strip(_JOINER) for x in tokens]
    else:
        texts = [_as_bytes(x).decode(errors="replace").replace(_SPACE, " ") for x in tokens]
    return ["" if i in tokenizer.special_ids else text for i, text in enumerate(texts)]


def get_tokenizer(tokenizer: Any) -> Tokenizer:
    """Return a tokenizer as it is, or make it from the dict that Keras saved."""
    if isinstance(tokenizer, dict):
        return Tokenizer.from_config(tokenizer["config"])
    if not isinstance(tokenizer, Tokenizer):
        raise InputError(f"Expected a `Tokenizer`. Received: {type(tokenizer).__name__}")
    return tokenizer


def as_texts(texts: Iterable[str]) -> list[str]:
    """Return a list of strings. One bare string is refused, as it would split into characters."""
    if isinstance(texts, str):
        raise InputError(f"Expected a list of strings. Received the one string {texts[:40]!r}")
    texts = list(texts)
    for number, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Expected a list of strings, but item {number} is {text!r}")
    return texts


def _as_bytes(token: str) -> bytes:
    is_byte = len(token) == 6 and regex.fullmatch("<0x[0-9A-F]{2}>", token)
    return bytes.fromhex(token[3:5]) if is_byte else token.encode(errors="replace")


def _learn_subwords(
    texts: list[str], size: int, reserved: Sequence[str], version: int
) -> tuple[list[str], str]:
    """Return the pieces, and sentencepiece's model in base64, which a JSON config can hold."""
    import sentencepiece

    characters = len(set().union(*texts, " ")) + len(SPECIAL_TOKENS) + len(reserved)
    if size < characters:
        raise InputError(
            f"A vocabulary size of {size} cannot hold the text's characters. "
            f"Give at least {characters}."
        )
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(texts),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=version > 1 and size >= characters + 256,
        normalization_rule_name="identity",
        max_sentence_length=1 << 30,
        user_defined_symbols=list(reserved),
        pad_id=Tokenizer.pad_id,
        unk_id=Tokenizer.unknown_id,
        bos_id=Tokenizer.start_id,
        eos_id=Tokenizer.end_id,
        minloglevel=2,
    )
    processor = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    pieces = [processor.id_to_piece(i) for i in range(processor.get_piece_size())]
    return pieces, base64.b64encode(model.getvalue()).decode()
