"""Attention by blocks and cached generation, beside Keras' layer and KerasHub's decoder."""

from collections.abc import Callable, Iterator
from statistics import mean
from typing import Any

import numpy as np
from attention_speed import HEADS, UNCACHED, WIDTH, on_gpu, peak_bytes, training_step
from harness import Figure, Setup, Unmeasured, apart, compare, in_turns, require

LENGTH, LONGEST, WINDOW = 4096, 32_768, 128
MASKS = {
    "causal": (True, None),
    f"a causal window of {WINDOW}": (True, WINDOW),
    "no mask": (False, None),
}
PARTS = {
    "scaled_dot": {},
    **{name: {"score": name} for name in ("cosine", "general", "concat")},
    **{name: {"position": name} for name in ("rotary", "alibi", "relative")},
}


def step_of(
    is_ours: bool, causal: bool, window: int | None, length: int = LENGTH, **parts: Any
) -> Any:
    import keras

    import keras_attn as ka

    options: dict[str, Any] = {"sliding_window": window} if window else {}
    kind = ka.MultiHead if is_ours else keras.layers.MultiHeadAttention
    layer = kind(HEADS, WIDTH // HEADS, **options, **parts)
    return training_step(
        lambda x: layer(x, x, use_causal_mask=causal), 8 if on_gpu() else 1, length
    )


def times() -> dict[str, list[float]]:
    """Average three copies of each layer, since two of Keras' own can differ by 7%."""
    found = {}
    for case, mask in MASKS.items():
        steps = [step_of(is_ours, *mask) for is_ours in (True, False) * 3]
        taken = in_turns(*steps, budget=1 if on_gpu() else 24)
        found[case] = [mean(taken[::2]), mean(taken[1::2])]
    return found


def peaks() -> dict[str, float]:
    """Give the megabytes of a causal step. A GPU's peak only rises, so the largest come last."""
    steps = {name: (True, LENGTH, parts) for name, parts in PARTS.items()}
    steps |= {"longest": (True, LONGEST, {}), "peer": (False, LENGTH, {})}
    return {
        name: peak_bytes(step_of(is_ours, True, None, length, **parts)) / 1e6
        for name, (is_ours, length, parts) in steps.items()
    }


def blocks(setup: Setup) -> Iterator[Figure]:
    peer = "`MultiHeadAttention`"
    for backend in setup.backends:
        for case, (ours, theirs) in apart(backend, times).items():
            case = f"`MultiHead`, length {LENGTH:,}, {case}, ms"
            yield compare(case, peer, backend, 1e3 * ours, 1e3 * theirs, "less")


def block_memory(setup: Setup) -> Iterator[Figure]:
    for backend in setup.backends:
        if backend == "torch" and not apart(backend, on_gpu):
            continue  # Each eager operation would map its memory afresh, which takes too long.
        found = apart(backend, peaks, **UNCACHED)
        for name in PARTS:
            case = f"`MultiHead`, `{name}`, length {LENGTH:,}, causal, peak MB"
            yield compare(case, "`MultiHeadAttention`", backend, found[name], found["peer"])
        case = f"`MultiHead`, length {LONGEST:,}, causal, peak MB"
        yield compare(case, f"itself at {LENGTH:,}", backend, found["longest"], found["scaled_dot"])


LAYERS, VOCABULARY, PROMPT, NEW_TOKENS = 4, 4000, 16, 256


def our_generator(rows: int) -> Callable[[], Any]:
    import keras_attn as ka

    tokenizer = ka.Tokenizer([f"w{number}" for number in range(VOCABULARY - 4)], "space")
    sizes: dict[str, Any] = {"num_layers": LAYERS, "num_heads": HEADS, "activation": "relu"}
    model = ka.LanguageModel(tokenizer, WIDTH, architecture="transformer", **sizes)
    prompts = ["w1 " * PROMPT] * rows
    return lambda: model.generate(
        prompts, temperature=0, min_length=NEW_TOKENS, max_length=NEW_TOKENS
    )


def peer_generator(rows: int) -> Callable[[], Any]:
    """Build the same model from KerasHub's layers, and generate as its own `CausalLM`s do."""
    import keras
    import keras_hub
    from keras import ops

    class Peer(keras_hub.models.CausalLM):
        def __init__(self) -> None:
            super().__init__()
            self.embedding = keras_hub.layers.ReversibleEmbedding(VOCABULARY, WIDTH)
            self.positions = keras_hub.layers.SinePositionEncoding()
            self.blocks = [
                keras_hub.layers.TransformerDecoder(4 * WIDTH, HEADS, normalize_first=True)
                for _ in range(LAYERS)
            ]
            self.norm = keras.layers.LayerNormalization()

        def call(self, ids: Any, cache: Any, index: Any) -> tuple[Any, Any]:
            x, caches = self.embedding(ids), []
            x = x + self.positions(x, start_index=index)
            for depth, block in enumerate(self.blocks):
                x, own = block(
                    x, self_attention_cache=cache[:, depth], self_attention_cache_update_index=index
                )
                caches.append(own)
            return self.embedding(self.norm(x), reverse=True), ops.stack(caches, axis=1)

        def generate_step(self, inputs: Any, stop_token_ids: Any = None) -> Any:
            def advance(ids: Any, cache: Any, index: Any) -> tuple[Any, Any, Any]:
                logits, cache = self.call(
                    ops.slice(ids, [0, index - 1], [rows, 1]), cache, index - 1
                )
                return logits[:, 0], None, cache

            ids, mask = inputs["token_ids"], inputs["padding_mask"]
            cache = self.call(ids[:, :PROMPT], ops.zeros(empty), 0)[1]
            return self.sampler(advance, ids, cache, index=PROMPT + 1, mask=mask, model=self)

    length = 1 + PROMPT + NEW_TOKENS
    empty = (rows, LAYERS, 2, length, HEADS, WIDTH // HEADS)
    ids, mask = np.ones((rows, length), "int32"), np.tile(np.arange(length) <= PROMPT, (rows, 1))
    model = Peer()
    model.call(ops.convert_to_tensor(ids), ops.zeros(empty), 0)
    model.compile(sampler="greedy", jit_compile=keras.backend.backend() != "torch")
    generate = model.make_generate_function()
    return lambda: ops.convert_to_numpy(generate({"token_ids": ids, "padding_mask": mask}))


def generation_times() -> dict[str, list[float]]:
    return {
        "1 prompt" if rows == 1 else f"{rows} prompts": in_turns(
            our_generator(rows), peer_generator(rows), budget=4
        )
        for rows in (1, 8)
    }


def generation(setup: Setup) -> Iterator[Figure]:
    require("keras_hub")
    for backend in setup.backends:
        try:
            found = apart(backend, generation_times)
        except Unmeasured as reason:
            yield Figure("cached generation", "KerasHub", backend, f"unmeasured: {reason}")
            continue
        for case, (ours, theirs) in found.items():
            case = f"generating {NEW_TOKENS} tokens, {case}, ms"
            yield compare(case, "KerasHub", backend, 1e3 * ours, 1e3 * theirs, "less")
