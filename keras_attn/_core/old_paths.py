"""The modules of version 0.1.0 that held public names. Programs and pickles still import them."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

MODULES = {
    "backend.replicas": "backend.distributed",
    "backend.replicas.whole": "backend.distributed.whole",
    "data.arithmetic": "data.synthetic.arithmetic",
    "data.buckets": "data.batching.buckets",
    "data.caption_files": "data.readers.caption_files",
    "data.captions": "data.readers.captions",
    "data.clusters": "data.synthetic.clusters",
    "data.columns": "data.preprocessing.columns",
    "data.corpus": "data.readers.corpus",
    "data.dates": "data.synthetic.dates",
    "data.examples": "data.readers.examples",
    "data.feature_cache": "data.io.feature_cache",
    "data.idx": "data.io.idx",
    "data.image_pairs": "data.readers.image_pairs",
    "data.image_store": "data.io.image_store",
    "data.labelled": "data.readers.labelled",
    "data.memory_tasks": "data.synthetic.memory_tasks",
    "data.parallel": "data.readers.parallel",
    "data.reviews": "data.synthetic.reviews",
    "data.sample_batches": "data.batching.samples",
    "data.scenes": "data.batching.scenes",
    "data.table": "data.readers.table",
    "data.tagged": "data.readers.tagged",
    "data.text": "data.io.text",
    "data.tfidf": "data.preprocessing.tfidf",
    "data.tokenizer": "data.preprocessing.tokenizer",
    "decoding.search": "decoding.hypotheses",
    "layers.attention_decoder": "layers.recurrent.attention_decoder",
    "layers.attention_pooling": "layers.attention.pooling",
    "layers.augmentation": "layers.vision.augmentation",
    "layers.bahdanau_attention": "layers.attention.bahdanau",
    "layers.copy_attention": "layers.attention.copy_attention",
    "layers.gated_attention": "layers.attention.gated",
    "layers.glimpse_network": "layers.vision.glimpse_network",
    "layers.glimpse_sensor": "layers.vision.glimpse_sensor",
    "layers.inspection": "layers.attention.inspection",
    "layers.luong_attention": "layers.attention.luong",
    "layers.multi_head": "layers.attention.multi_head",
    "layers.ntm_cell": "layers.recurrent.ntm_cell",
    "layers.reading": "layers.attention.head",
    "layers.resampling": "layers.vision.resampling",
    "layers.self_attention": "layers.attention.self_attention",
    "layers.som_layer": "layers.som",
    "models.captioner": "models.seq2seq.captioner",
    "models.cgan": "models.gan.cgan",
    "models.competitive_learning": "models.som.competitive_learning",
    "models.cvae": "models.vae.cvae",
    "models.deep_som": "models.som.deep_som",
    "models.language_model": "models.text.language_model",
    "models.recurrent_attention": "models.glimpse",
    "models.tagger": "models.text.tagger",
    "models.text_classifier": "models.text.text_classifier",
    "models.translation": "models.seq2seq.hypothesis",
    "models.writing": "models.seq2seq",
    "models.writing.captioning": "models.seq2seq.captioner",
    "models.writing.copying": "models.seq2seq.copying",
    "parts": "_core.plugin",
    "plain": "_core.plugin",
    "types": "_core.types",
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
