"""The modules of version 0.1.0 that held public names. Programs and pickles still import them."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _moved_into(folder: str, names: str) -> dict[str, str]:
    """List modules that went one level down, and kept their names."""
    return {f"{folder.partition('.')[0]}.{name}": f"{folder}.{name}" for name in names.split()}


MODULES = {
    **_moved_into("data.io", "feature_cache idx image_store text"),
    **_moved_into("data.preprocessing", "tfidf tokenizer"),
    **_moved_into("data.readers", "captions corpus examples image_pairs labelled parallel tagged"),
    **_moved_into("data.synthetic", "clusters memory_tasks"),
    **_moved_into("layers.attention", "copy_attention inspection multi_head"),
    **_moved_into("layers.recurrent", "attention_decoder ntm_cell"),
    **_moved_into("layers.vision", "augmentation resampling"),
    **_moved_into("models.text", "language_model tagger text_classifier"),
    "backend.replicas": "backend.distributed",
    "backend.replicas.whole": "backend.distributed.whole",
    "data.arithmetic": "data.synthetic.texts",
    "data.buckets": "data.batching.buckets",
    "data.caption_files": "data.readers.captions",
    "data.columns": "data.preprocessing.scaling",
    "data.dates": "data.synthetic.texts",
    "data.reviews": "data.synthetic.texts",
    "data.sample_batches": "data.batching.samples",
    "data.scenes": "data.batching.samples",
    "data.table": "data.readers.frames",
    "decoding.search": "decoding.hypotheses",
    "layers.attention_pooling": "layers.attention.bahdanau",
    "layers.bahdanau_attention": "layers.attention.bahdanau",
    "layers.gated_attention": "layers.attention.bahdanau",
    "layers.glimpse_network": "layers.vision.glimpse",
    "layers.glimpse_sensor": "layers.vision.glimpse",
    "layers.luong_attention": "layers.attention.luong",
    "layers.reading": "layers.attention.head",
    "layers.self_attention": "layers.attention.multi_head",
    "layers.som_layer": "layers.som",
    "models.captioner": "models.seq2seq.captioner",
    "models.cgan": "models.gan.gan",
    "models.competitive_learning": "models.som.som",
    "models.cvae": "models.vae.vae",
    "models.deep_som": "models.som.deep_som",
    "models.recurrent_attention": "models.glimpse",
    "models.translation": "models.seq2seq.hypothesis",
    "models.writing": "models.seq2seq",
    "models.writing.captioning": "models.seq2seq.captioner",
    "models.writing.copying": "models.seq2seq.copying",
    "parts": "_core.plugin",
    "plain": "_core.plugin",
    "plotting.heads": "plotting.heat_maps",
    "plotting.heat": "plotting.heat_maps",
    "plotting.maps": "plotting",
}
CLASSES = {
    "Doubling": "UpsamplingBlock",
    "Halving": "DownsamplingBlock",
    "HidingBatches": "WordDropoutBatches",
}


class _OldPaths:
    """Imports an old path as a module that takes its names from the new one."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, _, rest = name.partition(".")
        if package == "keras_attn" and rest in MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = import_module(f"keras_attn.{MODULES[module.__name__.partition('.')[2]]}")
        vars(module)["__getattr__"] = lambda name: getattr(new, CLASSES.get(name) or name)


def install() -> None:
    # First, since an upgrade may leave an old folder behind, which would pass for a package.
    sys.meta_path.insert(0, _OldPaths())
