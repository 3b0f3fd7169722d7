"""Train a language model, or continue prompts with a saved one."""

import textwrap
from dataclasses import replace
from functools import partial
from typing import Any

from keras_attn_recipes import flags, program, texts
from keras_attn_recipes.language_model_options import Options
from keras_attn_recipes.program import say
from keras_attn_recipes.training import begin, report

import keras_attn as ka

Examples = list[tuple[str, str]]
"""Each is a text, or a prompt, and then what answers it, which is blank for a plain text."""

SEPARATORS = {"arithmetic": "equals", "translation": "[SEP]"}


def main() -> None:
    program.run(language_model, Options)


def language_model(options: Options) -> None:
    given, options = options, options.completed()
    folder = begin("language-model", options, ("samples.txt",), given)
    if options.model:
        model = program.load_model(options.model, ka.LanguageModel)
        tasks = [task for task, mark in SEPARATORS.items() if mark in model.tokenizer.reserved]
        if given.task and given.task not in (tasks or ["text"]):
            raise ka.InputError(f"{options.model} was not trained for --task {given.task}.")
        options = replace(options, task="translation" if tasks else "text")  # pairs, in either
        flags.refuse_idle(options, options.idle_for_task())
    held, test = (
        read(options.validation, "validation", options),
        read(options.test, "test", options),
    )
    prompts = program.read_inputs(options)
    if not options.model:
        if options.task == "arithmetic":
            training, held, test = (pairs(*part) for part in ka.data.generate_arithmetic())
        else:
            training = read(options.data, "train", options) or pairs(*ka.data.generate_dates(8000))
        training, held = texts.split(training, held, options)
        model = build(training, options)
        examples, batches = (training, held), partial(make_batches, model)
        fixed = replace(options, max_length=0)  # a resumed run may write another length
        model = texts.train(
            model, batches, examples, folder, fixed, lambda row: -row["val_perplexity"]
        )

    if scored := test or held:
        metrics, lines = measure(model, scored, options)
        report(metrics, folder, prompts is not None)
    if prompts is not None:
        lines = write(model, prompts, options)
        print("".join(f"{line}\n" for line in lines), end="")
    if texts.keeps_files(options):
        folder.write_text("samples.txt", "".join(f"{line}\n" for line in lines))
        say(f"wrote {folder.path}")


def pairs(sources: list[str], targets: list[str]) -> Examples:
    return [row for row in zip(sources, targets, strict=True) if all(row)]


def read(files: tuple[str, ...], split: str, options: Options) -> Examples | None:
    if not files:
        return None
    shared: dict[str, Any] = {"encoding": options.encoding, "split": split}
    if options.task == "text":
        column = next(iter(options.columns), None)
        found = (ka.data.read_corpus(file, options.unit, text=column, **shared) for file in files)
        lines = [line for own in found for line in own]
        if len(lines) < 20 and split == "train":  # too few to hold any out: cut them into more
            lines = [piece for line in lines for piece in textwrap.wrap(line, 500)]
        return [(line, "") for line in lines]
    if len(files) > 2:
        raise ka.InputError(f"Pairs come in one file or two. Received: {len(files)}")
    rows = pairs(*ka.data.read_parallel(*files, columns=options.columns or None, **shared))
    if not rows:
        raise ka.InputError(f"{files[0]} has no pair with two sides.")
    return rows


def build(training: Examples, options: Options) -> ka.LanguageModel:
    assert options.tokens
    reserved = [SEPARATORS[options.task]] if options.task in SEPARATORS else []
    tokenizer = options.tokenizer([*map(" ".join, training)], options.tokens, *reserved)
    attention = None
    if options.attention != "none":
        texts.check_heads(options.units or 0, options.heads)
        attention = ka.SelfAttention(options.heads, options.score, alignment=options.alignment)
    sizes = options.sizes() | ({"cell": None} if options.cell == "none" else {})
    return ka.LanguageModel(
        tokenizer, attention=attention, residual=True, context=options.context, **sizes
    )


def separator(model: ka.LanguageModel) -> str | None:
    """Give what ends a question, for a model that answers questions."""
    return next((mark for mark in SEPARATORS.values() if mark in model.tokenizer.reserved), None)


def asked(model: ka.LanguageModel, prompts: list[str]) -> list[str]:
    mark = separator(model) or ""
    return [f"{prompt.strip().removesuffix(mark).strip()} {mark}" for prompt in prompts]


def make_batches(
    model: ka.LanguageModel, first: list[str], answers: list[str], *args: Any, **kwargs: Any
) -> ka.data.TextBatches:
    if separator(model):
        return model.batches(answers, *args, prompts=asked(model, first), **kwargs)
    return model.batches(first, *args, **kwargs)


def write(model: ka.LanguageModel, prompts: list[str], options: Options) -> list[str]:
    """Give the answer to each prompt or, from a model of plain text, the whole text."""
    answers = bool(separator(model))
    found = model.generate(
        asked(model, prompts),
        temperature=float(not answers) if options.temperature is None else options.temperature,
        top_k=options.top_k,
        top_p=options.top_p,
        seed=options.seed,
        max_length=options.max_length,
        include_prompt=not answers,
        batch_size=flags.inference_batch_size(options, 64),
    )
    return ["" if answers and not x.strip() else y for x, y in zip(prompts, found, strict=True)]


def measure(
    model: ka.LanguageModel, examples: Examples, options: Options
) -> tuple[dict[str, float], list[str]]:
    """Give the figures, and some texts that the model wrote."""
    first, answers = texts.parts(examples)
    perplexity = partial(model.perplexity, batch_size=flags.inference_batch_size(options, 64))
    if not separator(model):
        return {"perplexity": perplexity(first)}, write(model, [""] * 20, options)
    longest = max(len(model.tokenizer.encode(answer)) for answer in answers)
    found = write(
        model, first, replace(options, max_length=min(options.max_length, 2 * longest + 1))
    )
    scores = ka.metrics.translation_scores(found, answers, lowercase=model.tokenizer.lowercase)
    if separator(model) == SEPARATORS["arithmetic"]:
        scores = dict.fromkeys(("accuracy", "exact_match"), scores["exact_match"])
    prompts = asked(model, first)
    scores["perplexity"] = perplexity(answers, prompts=prompts)
    return scores, [*map(" ".join, zip(prompts, found, strict=True))]


if __name__ == "__main__":
    main()
