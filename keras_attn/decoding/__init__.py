"""Greedy, beam and sampled decoding for any model that has a step function.

`step(ids, state)` takes the last token of each row, (B,), and gives the log-probabilities of the
next (B, V), the new state, and extras to keep for each token, such as attention weights. State and
extras are nests of batch-first tensors, and either may be `()`. The step must use `keras.ops`
alone, since it is traced.
"""

from keras_attn.decoding.beam import beam_search, greedy
from keras_attn.decoding.hypotheses import Decoded, Step
from keras_attn.decoding.processors import (
    LogitsProcessor,
    no_repeat_ngrams,
    repetition_penalty,
    with_processors,
)
from keras_attn.decoding.sampling import sample

__all__ = [
    "Decoded",
    "LogitsProcessor",
    "Step",
    "beam_search",
    "greedy",
    "no_repeat_ngrams",
    "repetition_penalty",
    "sample",
    "with_processors",
]
