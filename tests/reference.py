"""The papers' formulas in NumPy, one query at a time."""

import numpy as np


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(scores):
    exponentials = np.exp(scores - scores.max())
    return exponentials / exponentials.sum()


def sparsemax(scores):
    """Find by bisection the threshold at which the weights sum to 1."""
    low, high = scores.max() - 1.0, scores.max()
    for _ in range(60):
        middle = (low + high) / 2
        low, high = (middle, high) if np.maximum(scores - middle, 0).sum() > 1 else (low, middle)
    return np.maximum(scores - low, 0)


def score(name, weights, q, k):
    if name == "general":
        return q @ weights[0] @ k
    if name == "concat":
        return weights[2][:, 0] @ np.tanh(np.vstack(weights[:2]).T @ np.concatenate([k, q]))
    norms = np.linalg.norm(q) * np.linalg.norm(k)
    return q @ k / {"dot": 1, "scaled_dot": np.sqrt(len(q)), "cosine": norms}[name]


def align(name, weights, scores, q, position, window):
    """Give the weights over the real positions, which `scores` holds."""
    places = np.arange(len(scores))
    if name in ("soft", "sparsemax"):
        return softmax(scores) if name == "soft" else sparsemax(scores)
    if name == "hard":
        return 1.0 * (places == scores.argmax())
    centre = position
    if name == "local_p":
        centre = len(scores) * sigmoid(weights[1][:, 0] @ np.tanh(q @ weights[0]))
    inside = abs(places - np.floor(centre + 0.5)) <= window
    result = np.zeros(len(scores))
    if inside.any():
        result[inside] = softmax(scores[inside])
    if name == "local_p":
        result *= np.exp(-((places - centre) ** 2) / (2 * (window / 2) ** 2))
    return result


def attend(names, parts, query, key, value, lengths, causal=False):
    """Give contexts and weights. `names` and `parts` are each a score and an alignment."""
    score_weights, alignment_weights = (part.get_weights() for part in parts)
    weights = np.zeros((*query.shape[:2], key.shape[1]))
    for row, position in np.ndindex(*query.shape[:2]):
        q = query[row, position].astype(float)
        length = min(lengths[row], position + 1) if causal else lengths[row]
        if length:
            scores = np.array([score(names[0], score_weights, q, k) for k in key[row, :length]])
            weights[row, position, :length] = align(
                names[1], alignment_weights, scores, q, position, parts[1].window
            )
    return weights @ value, weights
