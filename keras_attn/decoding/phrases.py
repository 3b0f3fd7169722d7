"""Finding phrases in a text while it is generated, however its tokens spell them.

A subword model can spell one word in many ways, so lists of token ids would miss some. Instead an
Aho-Corasick automaton reads characters, and is tabulated by token for the compiled search.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from keras_attn.data.preprocessing.tokenizer import WORD

_EDGE = "\0"
_WORD = regex.compile(f"(?V1){WORD}")


class Automaton(NamedTuple):
    """What each token does in each state. Both are (states, tokens), and a text starts in state 0.

    Attributes:
        next_state: The state after the token.
        completes: Whether a phrase ends within the token.
    """

    next_state: np.ndarray
    completes: np.ndarray


def match_strings(strings: Sequence[str], tokens: Sequence[str]) -> Automaton:
    """Find strings anywhere in the text that tokens spell."""
    return _tabulate(strings, tokens, "")


def match_words(phrases: Sequence[str], tokens: Sequence[str]) -> Automaton:
    """Find whole words and phrases, up to the token after which the word could end."""
    wrapped = [_EDGE + _mark_edges(phrase).strip(_EDGE) + _EDGE for phrase in phrases]
    return _tabulate(wrapped, [*map(_mark_edges, tokens)], _EDGE)


def _mark_edges(text: str) -> str:
    """Put a mark on either side of each character that is not part of a word."""
    return "".join(x if _WORD.match(x) else f"{_EDGE}{x}{_EDGE}" for x in text)


def _tabulate(patterns: Sequence[str], tokens: Sequence[str], edge: str) -> Automaton:
    """Tabulate by token. `edge` is read before the text, and on trial after each token."""
    letters = {letter: code for code, letter in enumerate(sorted({*"".join(patterns)}), 1)}
    moves, is_match = _aho_corasick([[letters[x] for x in text] for text in patterns], len(letters))
    states = np.repeat(np.arange(len(moves), dtype="int32")[:, None], len(tokens), axis=1)
    states[0] = moves[0, letters[edge]] if edge else 0  # only a text's start is state 0
    completes = np.zeros(states.shape, bool)
    for place in range(max(map(len, tokens))):
        columns = [index for index, token in enumerate(tokens) if len(token) > place]
        codes = [letters.get(tokens[index][place], 0) for index in columns]
        states[:, columns] = moves[states[:, columns], codes]
        completes[:, columns] |= is_match[states[:, columns]]
    if edge:
        completes |= is_match[moves[states, letters[edge]]] & np.array([*map(bool, tokens)])
    return Automaton(states, completes)


def _aho_corasick(patterns: list[list[int]], letters: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the next state by state and letter, and whether a pattern ends in each state.

    State 1 is the root of the trie, and state 0 a copy of it to which no move leads.
    """
    children: list[dict[int, int]] = [{}, {}]
    ends = set()
    for pattern in patterns:
        state = 1
        for letter in pattern:
            if letter not in children[state]:
                children[state][letter] = len(children)
                children.append({})
            state = children[state][letter]
        ends.add(state)
    moves, is_match = np.ones((len(children), letters + 1), "int32"), np.zeros(len(children), bool)
    waiting = deque([(1, 0)])  # each state, with that of its longest proper suffix
    while waiting:
        state, suffix = waiting.popleft()
        moves[state], is_match[state] = moves[suffix], state in ends or is_match[suffix]
        for letter, child in children[state].items():
            waiting.append((child, moves[suffix, letter]))
            moves[state, letter] = child
    moves[0] = moves[1]
    return moves, is_match
