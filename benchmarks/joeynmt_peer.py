"""JoeyNMT, set up as the same translator as ours, on the files that `translation_speed` writes."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from harness import output_of, require

NAME = "JoeyNMT"
SIDES = ("src", "trg")
_LSTM = {"type": "recurrent", "rnn_type": "lstm", "embeddings": {"embedding_dim": 256}}
_ATTENTION = {"attention": "luong", "input_feeding": True, "init_hidden": "bridge"}
LSTM = {
    "encoder": {**_LSTM, "hidden_size": 128, "bidirectional": True},
    "decoder": {**_LSTM, "hidden_size": 256, **_ATTENTION},
}
_TO_CHECKPOINT = """
import sys, numpy, torch
state = {name: torch.tensor(value) for name, value in numpy.load(sys.argv[1]).items()}
torch.save({"model_state": state}, sys.argv[2])
"""


def train(python: Path, folder: Path) -> list[float]:
    """Give the seconds of the first epoch, and the tokens a second of the next."""
    log = _run(python, folder, "train", LSTM, "--skip-test")
    epochs = re.findall(r"num\. of tokens: (\d+), ([\d.]+)\[sec\]", log)
    return [float(epochs[0][1]), int(epochs[1][0]) / float(epochs[1][1])]


def translate(python: Path, folder: Path, model: dict = LSTM) -> tuple[float, list[str]]:
    """Translate the test set twice with our weights. Gives the seconds of the faster pass."""
    require(python)
    output_of(python, "-c", _TO_CHECKPOINT, folder / "weights.npz", folder / "ours.ckpt")
    (folder / "test").mkdir(exist_ok=True)
    log = _run(python, folder, "test", model, "--output-path", folder / "written")
    times = re.findall(r"Generation took ([\d.]+)", log)
    return min(map(float, times)), (folder / "written.test").read_text("utf-8").splitlines()


def by_id(table: np.ndarray) -> np.ndarray:
    return table[[1, 0, *range(2, len(table))]]  # it has the unknown token before the padding


def weights(model: Any) -> dict[str, np.ndarray]:
    """Give a `Seq2Seq`'s weights under JoeyNMT's names, so that both search the same model."""

    decoder, attention = model.decoder.decoders[0], model.attention
    context, query = np.split(attention.combine.kernel.numpy(), 2)
    found = {
        "decoder.bridge_layer.weight": model.decoder.bridge.kernel.numpy().T,
        "decoder.bridge_layer.bias": model.decoder.bridge.bias.numpy(),
        "decoder.attention.key_layer.weight": attention.score.kernel.numpy(),
        "decoder.att_vector_layer.weight": np.concatenate([query, context]).T,
        "decoder.att_vector_layer.bias": np.zeros(query.shape[1], "float32"),
        "decoder.output_layer.weight": by_id(model.projection.kernel.numpy().T),
    }
    for side, layer in zip(SIDES, (model.source_embedding, model.target_embedding), strict=True):
        found[f"{side}_embed.lut.weight"] = by_id(layer.table.numpy() * layer.scale)
    names = ("encoder.rnn.{}_l0", "encoder.rnn.{}_l0_reverse", "decoder.rnn.{}_l0")
    for name, cell in zip(names, (*model.encoder.cells, decoder.cell), strict=True):
        found[name.format("weight_ih")] = cell.kernel.numpy().T
        found[name.format("weight_hh")] = cell.recurrent_kernel.numpy().T
        found[name.format("bias_ih")] = cell.bias.numpy()
        found[name.format("bias_hh")] = 0 * cell.bias.numpy()
    return found


def transformer(model: Any) -> tuple[dict, dict[str, np.ndarray]]:
    """Give the settings and the weights of a Transformer `Seq2Seq` with the recipe's options."""
    from keras_attn.positions import sinusoids

    config: dict[str, Any] = {}
    found = {"decoder.output_layer.weight": by_id(model.target_embedding.table.numpy())}
    for side, layer in zip(SIDES, (model.source_embedding, model.target_embedding), strict=True):
        found[f"{side}_embed.lut.weight"] = by_id(layer.table.numpy() * layer.scale)
    for name in ("encoder", "decoder"):
        stack = getattr(model, name)
        first, units = stack.blocks[0], stack.units
        config[name] = {"type": "transformer", "layer_norm": "pre", "activation": "gelu"}
        config[name] |= {"num_layers": len(stack.blocks), "num_heads": first.attention.num_heads}
        config[name] |= {"hidden_size": units, "ff_size": first.feed_forward_in.units}
        config[name] |= {"embeddings": {"embedding_dim": units}}
        found[f"{name}.pe.pe"] = np.array(sinusoids(np.arange(5000)[None], units))
        layers = {"layer_norm": stack.norm}
        for depth, block in enumerate(stack.blocks):
            layers |= {f"layers.{depth}.{key}": x for key, x in _layers_of(block).items()}
        for key, layer in layers.items():
            weight, bias = layer.get_weights()
            found |= {f"{name}.{key}.weight": weight.T, f"{name}.{key}.bias": bias}
    return config, found


def _layers_of(block: Any) -> dict[str, Any]:
    dense = {"pwff_layer.0": block.feed_forward_in, "pwff_layer.3": block.feed_forward_out}
    found = {
        f"feed_forward.{key}": x for key, x in (dense | {"layer_norm": block.norms[1]}).items()
    }
    if block.cross_attention is None:
        found["layer_norm"], attentions = block.norms[0], {"src_src": block.attention}
    else:
        found |= {"x_layer_norm": block.norms[0], "dec_layer_norm": block.cross_norm}
        attentions = {"trg_trg": block.attention, "src_trg": block.cross_attention}
    for name, x in attentions.items():
        parts = {"q": x.query_dense, "k": x.key_dense, "v": x.value_dense, "output": x.output_dense}
        found |= {f"{name}_att.{key}_layer": layer for key, layer in parts.items()}
    return found


def _run(python: Path, folder: Path, mode: str, model: dict, *flags: Any) -> str:
    require(python)
    words = {s: {"lang": s, "level": "word", "voc_file": f"{folder}/vocabulary.{s}"} for s in SIDES}
    config = {
        "name": "speed",
        "joeynmt_version": "2.3.0",
        "model_dir": str(folder / mode),
        "use_cuda": True,  # if there is a GPU
        "data": {"train": f"{folder}/some", "dev": f"{folder}/test", "test": f"{folder}/test"}
        | words,
        "testing": {
            "load_model": str(folder / "ours.ckpt"),
            "beam_size": 5,
            "beam_alpha": 1.0,
            "batch_size": 64,
            "batch_type": "sentence",
            "generate_unk": False,
            "eval_metrics": ["bleu"],
        },
        "training": {
            "optimizer": "adam",
            "learning_rate": 0.001,
            "scheduling": "exponential",
            "batch_size": 64,
            "batch_type": "sentence",
            "epochs": 2,
            "validation_freq": 10**9,
            "logging_freq": 10**9,
            "early_stopping_metric": "bleu",
        },
        "model": model,
    }
    (folder / "config.yaml").write_text(json.dumps(config))
    return output_of(python, "-m", "joeynmt", mode, folder / "config.yaml", *flags)
