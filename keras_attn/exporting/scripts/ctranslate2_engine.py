"""Beam search with CTranslate2."""

import ctranslate2
import numpy as np
from description import DESCRIPTION, FOLDER

TRANSLATES = "source" in DESCRIPTION
MODEL = (ctranslate2.Translator if TRANSLATES else ctranslate2.Generator)(str(FOLDER), "auto")
READ = DESCRIPTION["source" if TRANSLATES else "target"]["vocabulary"]
IDS = {token: index for index, token in enumerate(DESCRIPTION["target"]["vocabulary"])}


def search(inputs: np.ndarray, limits: list[int], temperature: float = 0) -> list[list[int]]:
    """Return each row's best tokens, at most its limit. Above a temperature of 0, sample them."""
    rows = [[READ[index] for index in row if index] for row in inputs.tolist()]
    options = {name: DESCRIPTION[name] for name in ("beam_size", "length_penalty")}
    # It stops once so many beams' worth have ended, which the short ones do first.
    options["patience"] = 3 if options["beam_size"] > 1 else 1
    if temperature:
        options = {"beam_size": 1, "sampling_topk": 0, "sampling_temperature": temperature}
    options["suppress_sequences"] = [["<pad>"], ["<unk>"], ["<s>"]]
    if TRANSLATES:
        lengths = {"max_input_length": 0, "min_decoding_length": 0}
        options["num_hypotheses"] = options["beam_size"] * options.get("patience", 1)
        results = MODEL.translate_batch(
            rows, max_decoding_length=max(limits) + 1, **lengths, **options
        )
        chosen = map(choose, rows, (result.hypotheses for result in results))
        found = [[IDS[token] for token in tokens] for tokens in chosen]
    else:  # one at a time, since a batch would count the longer prompts' ends as generated
        options |= {"max_length": max(limits), "include_prompt_in_result": False}
        found = [MODEL.generate_batch([row], **options)[0].sequences_ids[0] for row in rows]
    return [row[:limit] for row, limit in zip(found, limits, strict=True)]


def choose(source: list[str], hypotheses: list[list[str]]) -> list[str]:
    """Return the best of the hypotheses, which are in order, that the Keras model's search keeps.

    There a finished hypothesis keeps its slot in the beam, so a beam's worth of short ones can
    crowd out a longer one. CTranslate2 sets them aside, so that pruning is replayed here.
    """
    beam_size, penalty = DESCRIPTION["beam_size"], DESCRIPTION["length_penalty"]
    if sum(len(tokens) < len(hypotheses[0]) for tokens in hypotheses) < beam_size:
        return hypotheses[0]
    scored = MODEL.score_batch([source] * len(hypotheses), hypotheses, max_input_length=0)
    kept = {tuple(x.tokens): np.cumsum(x.log_probs) for x in scored}  # with the end token
    for time in range(1, max(map(len, kept)) + 1):
        scores = {
            tokens[:time]: totals[:time][-1] / len(totals[:time]) ** penalty
            for tokens, totals in kept.items()
        }
        beam = sorted(scores, key=scores.__getitem__)[-beam_size:]
        kept = {tokens: totals for tokens, totals in kept.items() if tokens[:time] in beam}
    return list(next(iter(kept))[:-1])
