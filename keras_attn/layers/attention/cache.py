"""The key-value cache (KV cache), with which causal self-attention reads each token once."""

from typing import NamedTuple

from keras import ops

from keras_attn import backend
from keras_attn._core.types import Tensor
from keras_attn.errors import InputError
from keras_attn.layers.attention.head import Memory
from keras_attn.layers.attention.masks import carried_mask, combine_masks, first_true, last_true


class KeyValueCache(NamedTuple):
    """The keys and values of the tokens so far, oldest first. All are batch-first.

    Attributes:
        keys: (B, slots, D), or (B, key-value heads, slots, D).
        values: In the same form.
        mask: True at the slots that hold a token, (B, slots).
        position: How many tokens each row has read, (B,). A sliding window's cache has dropped
            all but the latest.
    """

    keys: Tensor
    values: Tensor
    mask: Tensor
    position: Tensor


class NewTokens(NamedTuple):
    """Which of a step's n tokens are real. Padding before or after them takes no slot."""

    first: Tensor  # (B,)
    count: Tensor  # (B,)
    offsets: Tensor  # (B, n): each one's distance from its row's first
    is_one: bool  # whether each row is known to have exactly one


def checked(cache: KeyValueCache) -> KeyValueCache:
    if not (isinstance(cache, tuple | list) and len(cache) == len(KeyValueCache._fields)):
        raise InputError(f"Expected a cache from `init_cache`. Received: {type(cache).__name__}")
    return KeyValueCache(*cache)


def step_mask(tokens: Tensor, mask: Tensor) -> Tensor:
    """Return the mask of a step's tokens. A single token is real unless a mask says otherwise."""
    if mask is None and len(tokens.shape) == 3 and tokens.shape[1] != 1:
        return carried_mask(tokens)
    return combine_masks(mask)


def find_new_tokens(query: Tensor, mask: Tensor) -> NewTokens:
    batch, steps = ops.shape(query)[:2]
    first = ops.zeros((batch,), "int32") if mask is None else first_true(mask)
    count = first + steps
    if mask is not None:
        count = ops.where(ops.any(mask, axis=1), last_true(mask) - first + 1, 0)
    offsets = ops.arange(steps, dtype="int32") - first[:, None]
    return NewTokens(first, count, offsets, mask is None and query.shape[1] == 1)


def append(
    cache: KeyValueCache, new: Memory, tokens: NewTokens, window: int | None
) -> tuple[Memory, Tensor, Tensor]:
    """Add tokens to a cache. Return the memory, their first slots, and which rows are full.

    A sliding window's memory is longer than its cache, since the first of several new tokens sees
    keys that the last one does not.
    """
    memory, slot, size = Memory(*cache[:3]), cache.position, ops.shape(cache.mask)[1]
    if window is not None and window == cache.mask.shape[1]:
        memory, slot = _add_slots(memory, new), ops.minimum(slot, size)
    is_full = slot + tokens.count > ops.shape(memory.mask)[1]
    if not backend.is_traced(is_full) and ops.any(is_full):
        raise InputError(f"The cache is full after {size} steps. Give it a greater `max_length`.")
    if tokens.is_one:
        return _write_one(memory, new, slot), slot, is_full
    return _write_many(memory, new, slot, tokens), slot, is_full


def advance(cache: KeyValueCache, memory: Memory, slot: Tensor, tokens: NewTokens) -> KeyValueCache:
    """Return the cache after `append`. That of a sliding window drops its oldest tokens."""
    size = cache.mask.shape[1]
    if memory.mask.shape[1] != size:
        dropped = ops.maximum(slot + tokens.count - size, 0)
        memory = _take_slots(memory, dropped[:, None] + ops.arange(size, dtype="int32"))
    return KeyValueCache(*memory, cache.position + tokens.count)


def _write_one(memory: Memory, new: Memory, slot: Tensor) -> Memory:
    """Put one real token of each row in its slot, (B,). A compiler does this in place."""
    slot = ops.minimum(slot, ops.shape(memory.mask)[1] - 1)
    rows = ops.arange(ops.shape(slot)[0], dtype="int32")

    def write(old: Tensor, token: Tensor) -> Tensor:
        index = [rows, slot]
        if old.ndim == 4:
            heads = ops.arange(old.shape[1], dtype="int32")[None]
            zeros = 0 * (rows[:, None] + heads)
            index = [zeros + x for x in (rows[:, None], heads, slot[:, None])]
        indices = ops.reshape(ops.stack(index, axis=-1), (-1, len(index)))
        return ops.scatter_update(old, indices, ops.reshape(token, (-1, old.shape[-1])))

    is_new = ops.equal(ops.arange(ops.shape(memory.mask)[1], dtype="int32"), slot[:, None])
    return Memory(
        write(memory.keys, new.keys), write(memory.values, new.values), memory.mask | is_new
    )


def _write_many(memory: Memory, new: Memory, slot: Tensor, tokens: NewTokens) -> Memory:
    """Put each row's new tokens in the slots from its own `slot`, (B,), on."""
    offsets = ops.arange(ops.shape(memory.mask)[1], dtype="int32") - slot[:, None]
    is_new = (offsets >= 0) & (offsets < tokens.count[:, None])
    sources = ops.clip(offsets + tokens.first[:, None], 0, ops.shape(new.mask)[1] - 1)
    pairs = zip(_take_slots(new, sources), memory, strict=True)
    return Memory(*(ops.where(_along_slots(is_new, old), fresh, old) for fresh, old in pairs))


def _add_slots(memory: Memory, like: Memory) -> Memory:
    """Add as many empty slots as `like` has."""
    pairs = zip(memory, like, strict=True)
    return Memory(*(ops.concatenate([x, ops.zeros_like(y)], _slot_axis(x)) for x, y in pairs))


def _take_slots(memory: Memory, slots: Tensor) -> Memory:
    return Memory(*(ops.take_along_axis(x, _along_slots(slots, x), _slot_axis(x)) for x in memory))


def _slot_axis(x: Tensor) -> int:
    return 2 if x.ndim == 4 else 1


def _along_slots(x: Tensor, cached: Tensor) -> Tensor:
    """Shape (B, slots) for a mask, or for keys or values with or without heads."""
    if cached.ndim == 2:
        return x
    return x[:, :, None] if cached.ndim == 3 else x[:, None, :, None]
