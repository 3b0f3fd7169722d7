"""What goes into an export beside the weights: a script, its helpers, and what they must know."""

import base64
from dataclasses import asdict, dataclass, field
from typing import Any

import keras
import pandas as pd

from keras_attn._core.types import Config
from keras_attn.data.batching.table_rows import condition_chances
from keras_attn.data.io.cell_values import MISSING
from keras_attn.data.preprocessing.column_types import category_names
from keras_attn.data.preprocessing.pretrained_tokenizer import PretrainedTokenizer
from keras_attn.data.preprocessing.table_encoder import TableEncoder
from keras_attn.data.preprocessing.tfidf import TfIdf
from keras_attn.data.preprocessing.tokenizer import Tokenizer
from keras_attn.data.series.steps import CYCLES
from keras_attn.models.forecasting.forecaster import Forecaster
from keras_attn.models.gan.tabular import TabularGAN
from keras_attn.models.glimpse import RecurrentAttentionModel
from keras_attn.models.seq2seq.captioner import Captioner
from keras_attn.models.seq2seq.seq2seq import Seq2Seq
from keras_attn.models.som.base import PrototypeModel
from keras_attn.models.text.language_model import LanguageModel
from keras_attn.models.text.tagger import Tagger
from keras_attn.models.text.text_classifier import TextClassifier


@dataclass
class Contents:
    """`script` and `helpers` name files of `scripts/`, and `description` is what they read."""

    script: str
    description: Config = field(default_factory=dict)
    helpers: set[str] = field(default_factory=set)
    requirements: set[str] = field(default_factory=set)
    files: dict[str, bytes] = field(default_factory=dict)

    def use(self, helper: str, *requirements: str, **description: Any) -> "Contents":
        self.helpers.add(helper)
        self.requirements.update(requirements)
        self.description |= description
        return self

    def add_tokenizer(self, name: str, tokenizer: Tokenizer | PretrainedTokenizer) -> "Contents":
        if isinstance(tokenizer, PretrainedTokenizer):
            self.files["tokenizer.json"] = tokenizer.definition.encode()
            marks = {x: getattr(tokenizer, x) for x in ("pad_id", "prefix", "separator", "suffix")}
            return self.use("pretrained_tokens", "tokenizers>=0.20,<1", pretrained=marks)
        if tokenizer.subword_model:
            self.files[f"{name}.model"] = base64.b64decode(tokenizer.subword_model)
            self.requirements.add("sentencepiece")
        pattern = tokenizer._characters if tokenizer.tokens == "char" else tokenizer._words
        own = {x: getattr(tokenizer, x) for x in ("tokens", "lowercase", "reserved", "vocabulary")}
        own |= {"whole": tokenizer._whole_tokens, "pattern": pattern.pattern}
        return self.use("tokens", "regex", **{name: own})

    def add_images(self, shape: Any) -> "Contents":
        return self.use("image_files", "pillow", image_shape=[*shape])

    def add_table(self, encoder: TableEncoder) -> "Contents":
        scaling, owners, columns = encoder.scaling, encoder.feature_columns, []
        for record in encoder.get_config()["columns"]:
            if record["name"] not in owners:
                continue
            first = owners.index(record["name"])
            record |= {"name": str(record["name"]), "first_feature": first}
            record |= {"range": scaling.ranges[first], "decimals": scaling.decimals[first]}
            if record["type"] == "category":
                record["values"] = category_names(pd.Series(record["values"], dtype=object))[1]
            if record["type"] == "text":
                record |= self.add_words(TfIdf(record["words"], record["idf"]))
            columns.append(record)
        table = {"columns": columns, "means": scaling.means, "scales": scaling.scales.tolist()}
        return self.use("tables", "pandas>=2.3", table=table | {"gaps": sorted(MISSING)})

    def add_words(self, vectorizer: TfIdf) -> Config:
        self.use("words", "regex")
        return {"words": vectorizer.words, "idf": vectorizer.idf, "patterns": vectorizer._patterns}


def contents_of(model: keras.Model) -> Contents:
    match model:
        case Seq2Seq():
            found = Contents("translator", {"copies": model.copier is not None})
            found.add_tokenizer("source", model.source_tokenizer)
            return found.add_tokenizer("target", model.target_tokenizer)
        case LanguageModel():
            found = Contents("language_model", {"context": model.context})
            return found.add_tokenizer("target", model.tokenizer)
        case Captioner():
            found = Contents("captioner").add_tokenizer("target", model.tokenizer)
            return found if model.backbone is None else found.add_images(model._backbone_shape)
        case TextClassifier() | Tagger():
            return _of_labeling(model)
        case RecurrentAttentionModel():
            classes = model.classes or [*range(model.num_classes)]
            return Contents("image_classifier", {"classes": classes}).add_images(model.image_shape)
        case PrototypeModel():
            return _of_map(model)
        case Forecaster():
            return _of_forecaster(model)
        case TabularGAN():
            return _of_tabular_gan(model)
    return _of_generator(model) if hasattr(model, "sample_latents") else Contents("arrays")


def _of_labeling(model: Any) -> Contents:
    own = {"window": model.pretrained and model.pretrained.window}
    own |= {"spells": bool(model.character_cnn)}
    if isinstance(model, Tagger):
        found = Contents("tagger", {"tags": model.tags, **own})
    else:
        own |= {name: getattr(model, name) for name in ("labels", "task", "max_length")}
        found = Contents("text_classifier", own)
    return found.add_tokenizer("source", model.tokenizer)


def _of_map(model: PrototypeModel) -> Contents:
    model._require_training()
    own = {"shape": model._cell_axes, "segments": model.segments, "labels": model.labels}
    found = Contents("map", own, requirements={"pandas>=2.3"})
    if (embedder := model.embedder) and embedder.tokenizer:
        found.description["window"] = min(embedder.max_tokens, embedder.network.window)
        return found.add_tokenizer("source", embedder.tokenizer)
    if embedder:
        return found.add_images([x or 224 for x in embedder.network.input_shape[1:]])
    if model.vectorizer:
        found.description["documents"] = found.add_words(model.vectorizer)
    elif model.table_encoder:
        found.add_table(model.table_encoder)
    elif len(model.row_shape) > 1:
        found.add_images(model.row_shape)
    else:
        found.description["columns"] = model.columns
    return found


def _of_forecaster(model: Forecaster) -> Contents:
    encoder = model.encoder
    own = {name: getattr(model, name) for name in ("horizon", "context", "quantiles", "minimum")}
    own |= {name: getattr(encoder, name) for name in ("targets", "known", "known_width")}
    own |= {**asdict(encoder.timeline), "step": asdict(encoder.step), "scales": encoder._scales}
    own |= {"time_name": encoder.time_name, "cycles": [CYCLES[name] for name in encoder.cycles]}
    return Contents("forecaster", own).add_table(encoder.table)


def _of_tabular_gan(model: TabularGAN) -> Contents:
    table = model._table
    modes = [
        {"size": x.size, "masses": x.masses.tolist(), "quantiles": x.quantiles.tolist()}
        for x in table.columns
    ]
    chances = condition_chances(table.sizes, table.counts).tolist()
    own = {"latent_dim": model.latent_dim, "modes": modes, "chances": chances}
    return Contents("tabular_gan", own).add_table(table.encoder)


def _of_generator(model: Any) -> Contents:
    found = Contents("generator", {"latent_dim": model.latent_dim})
    if len(getattr(model, "condition_shape", ())) == len(model.sample_shape) == 3:
        found.script, task = "image_translator", getattr(model, "image_task", None)
        found.use("image_tiles", task=task and {"name": type(task).__name__, **task.get_config()})
        return found.add_images(model.condition_shape)
    found.description["classes"] = getattr(model, "classes", None)
    if hasattr(model, "condition_shape"):
        found.description["conditions"] = [model.condition_shape, model.condition_dtype]
    if tokenizer := getattr(model, "tokenizer", None):
        found.add_tokenizer("source", tokenizer)
    encoder = model.table_encoder or (model.columns and TableEncoder.from_columns(model.columns))
    if encoder:
        return found.add_table(encoder)
    return found.add_images(model.sample_shape) if len(model.sample_shape) == 3 else found
