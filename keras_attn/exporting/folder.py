"""`export`: checking what is asked for, and putting the folder together."""

import json
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import keras

from keras_attn import backend
from keras_attn._core.types import Config, FilePath
from keras_attn.errors import InputError, check_choice, import_extra
from keras_attn.exporting import ctranslate, graphs
from keras_attn.exporting.contents import Contents, contents_of
from keras_attn.exporting.search import search_settings
from keras_attn.saving import load_model

_PACKAGE = Path(__file__).parents[1]
_SCRIPTS = _PACKAGE / "exporting" / "scripts"
_RUNTIMES = {"saved_model": "tensorflow", "onnx": "onnxruntime", "ctranslate2": "ctranslate2"}


def export(
    model: keras.Model | FilePath,
    path: FilePath,
    format: str = "onnx",
    *,
    beam_size: int | None = None,
    length_penalty: float | None = None,
    max_length: int | None = None,
    quantization: str = "float32",
) -> None:
    """Write a folder that serves a model without Keras or this package.

    It has the model, its vocabulary or schema as `description.json`, a `run.py` that uses them,
    and that script's `requirements.txt`. It works on every backend.

    Args:
        model: A model, a `.keras` file, or a run's folder.
        path: A folder that is new or empty.
        format: `"saved_model"`, `"onnx"`, or for a Transformer that translates or continues texts,
            `"ctranslate2"`.
        beam_size: For a model that generates text. By default 5 for a translator, 3 for a
            captioner and 1 for a language model.
        length_penalty: Likewise. By default that of the model's own method.
        max_length: Likewise, the most tokens to generate.
        quantization: For CTranslate2, `"float32"` or `"int8"`.

    Raises:
        InputError: If the folder holds files, an extra is not installed, the model has no use for
            an argument, or the format lacks one of the model's options.
    """
    check_choice("format", format, (*_RUNTIMES,))
    check_choice("quantization", quantization, ("float32", "int8"))
    if quantization != "float32" and format != "ctranslate2":
        raise InputError("`quantization` is for `format=ctranslate2`.")
    if (path := Path(path)).exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} is not a new or empty folder, and an export replaces nothing.")
    if format == "ctranslate2":
        import_extra("ctranslate2", "ctranslate2", "Exporting to CTranslate2")
    if isinstance(model, str | PathLike):
        model = Path(model)
        model = load_model(model / "model.keras" if model.is_dir() else model, compile=False)
    if not (isinstance(model, keras.Model) and model.built):
        raise InputError(f"Expected a model that is built, or its file. Received: {model!r:.80}")
    search = search_settings(model, beam_size, length_penalty, max_length)
    contents = contents_of(model)

    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside its destination, so that one rename makes it appear whole.
    with TemporaryDirectory(prefix=".partial-export-", dir=path.parent) as scratch:
        (folder := Path(scratch, "export")).mkdir()
        if format == "ctranslate2":
            ctranslate.write(model, folder, quantization)
        else:
            backend.call_on_tensorflow(graphs.write, model, folder, format, search)
        _write_scripts(contents, folder, format, search)
        if path.exists():  # it may be the working directory, so it is filled and not replaced
            for file in folder.iterdir():
                file.rename(path / file.name)
        else:
            folder.rename(path)


def _write_scripts(contents: Contents, folder: Path, format: str, search: Config) -> None:
    engine = {
        "saved_model": _PACKAGE / "backend" / "scripts" / "saved_model_engine.py",
        "onnx": _SCRIPTS / ("onnx_search_engine.py" if search else "onnx_engine.py"),
        "ctranslate2": _SCRIPTS / "ctranslate2_engine.py",
    }[format]
    shutil.copyfile(engine, folder / "engine.py")
    shutil.copyfile(_SCRIPTS / f"run_{contents.script}.py", folder / "run.py")
    for name in ("description", *contents.helpers):
        source = _PACKAGE / "data" / "preprocessing" if name == "image_tiles" else _SCRIPTS
        shutil.copyfile(source / f"{name}.py", folder / f"{name}.py")
    description = json.dumps({**search, **contents.description}, ensure_ascii=False, indent=1)
    requirements = "\n".join([_RUNTIMES[format], "numpy", *sorted(contents.requirements), ""])
    files = {"description.json": description.encode(), "requirements.txt": requirements.encode()}
    for name, data in (files | contents.files).items():
        (folder / name).write_bytes(data)
