"""Beam search with onnxruntime, over an encoder and a step that keeps a cache."""

import numpy as np
import onnxruntime
from description import DESCRIPTION, FOLDER

ENCODER, STEP = (onnxruntime.InferenceSession(FOLDER / f"{x}.onnx") for x in ("encoder", "step"))
END = 3


def call(session: onnxruntime.InferenceSession, given: dict) -> dict[str, np.ndarray]:
    outputs = session.run(None, {x.name: given[x.name] for x in session.get_inputs()})
    return {x.name: found for x, found in zip(session.get_outputs(), outputs, strict=True)}


def search(inputs: np.ndarray, limits: list[int], temperature: float = 0) -> list[list[int]]:
    """Return each row's best tokens, at most its limit. Above a temperature of 0, sample them."""
    count, beams = len(inputs), 1 if temperature else DESCRIPTION["beam_size"]
    given = {ENCODER.get_inputs()[0].name: inputs, "steps": np.array(max(limits) + 1, "int32")}
    tensors = {name: x.repeat(beams, axis=0) for name, x in call(ENCODER, given).items()}
    # The beams of a row start alike, so only the first may grow.
    totals = np.tile([0] + [-np.inf] * (beams - 1), count).astype("float32")
    history, ended = np.zeros((count * beams, 0), int), np.zeros(count * beams, bool)
    lengths = np.zeros(count * beams, "float32")
    while not ended.all():
        found = call(STEP, tensors)
        gains = found.pop("log_probabilities")
        if temperature:
            gains = gains / temperature + np.random.default_rng().gumbel(size=gains.shape)
        must_end = ended | (history.shape[1] >= np.repeat(limits, beams))
        gains[must_end, :END] = gains[must_end, END + 1 :] = -np.inf
        gains[ended, END] = 0  # so that it keeps its place and its score
        tokens = np.argpartition(-gains, min(beams, gains.shape[1]) - 1)[:, :beams]
        candidates = totals[:, None] + np.take_along_axis(gains, tokens, 1)
        lengths = lengths + ~ended
        scores = (candidates / lengths[:, None] ** DESCRIPTION["length_penalty"]).reshape(count, -1)
        best = np.argsort(-scores, kind="stable")[:, :beams]
        best = (best + scores.shape[1] * np.arange(count)[:, None]).ravel()
        parents, tokens, totals = best // tokens.shape[1], tokens.flat[best], candidates.flat[best]
        history, lengths = np.c_[history[parents], tokens], lengths[parents]
        ended = (tokens == END) | np.isinf(totals)
        tensors |= {name.removeprefix("next_"): x[parents] for name, x in found.items()}
        tensors["tokens"] = tokens.astype("int32")
    return [row[: row.index(END)] for row in history[::beams].tolist()]
