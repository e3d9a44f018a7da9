"""Reading a model's file in any form that `onnx.save` writes, and finding the model in a test-data folder."""

import json
import re
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx.serialization import registry

from conformance.core.errors import SuiteError
from conformance.core.text import one_line
from conformance.corpus import limits

_TEXT_FORMATS = {"onnxtxt": "ONNX's text syntax", "textproto": "protobuf's text format", "json": "protobuf's JSON"}
_FORMAT_OF = {suffix: name for name in _TEXT_FORMATS for suffix in registry.get(name).file_extensions}
TEXT_SUFFIXES = tuple(_FORMAT_OF)
_PARSE_ERRORS = (onnx.parser.ParseError, text_format.Error, json_format.Error)
_TEXT_DEPTH = 4 * limits.NESTING + 16


def read_text(path: Path, errors: str = "strict") -> str:
    """Returns a file's text, which may be UTF-8 or UTF-16 as Windows writes it."""
    data = path.read_bytes()
    return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n")


def _parse_onnx_syntax(text: str) -> onnx.ModelProto:
    depth = 0
    for token in re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"|#.*|([({])|([)}])', text):
        depth = max(depth + bool(token[1]) - bool(token[2]), 0)
        if depth > _TEXT_DEPTH:
            raise RecursionError  # onnx's parser would overflow its stack.
    return onnx.parser.parse_model(text)


def _read_text_form(path: Path, form: str) -> onnx.ModelProto:
    limits.screen(path, limits.TEXT_BYTES)
    try:
        if form == "onnxtxt":
            return _parse_onnx_syntax(read_text(path))
        return registry.get(form).deserialize_proto(read_text(path), onnx.ModelProto())
    except UnicodeDecodeError:
        raise SuiteError(f"{path} is no text, although its name ends in {path.suffix}") from None
    except (DecodeError, RecursionError):
        raise SuiteError(f"{path} {limits.TOO_DEEP}") from None
    except (*_PARSE_ERRORS, ValueError, IndexError, RuntimeError) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        if "Message too deep" in detail:
            raise SuiteError(f"{path} {limits.TOO_DEEP}") from None
        detail = one_line(re.sub(r"Error context:.*\n", "", detail), 300)
        raise SuiteError(f"{path} is no model in {_TEXT_FORMATS[form]}: {detail}") from None


def _read_binary(path: Path) -> onnx.ModelProto:
    limits.screen(path, limits.FILE_BYTES)
    data = path.read_bytes()
    try:
        return onnx.ModelProto.FromString(data)
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise SuiteError(f"{path} {limits.TOO_DEEP}") from None
        starts_well = data[:1] == b"\x08" and data[1:2] < b"\x40"  # Writers put ir_version first, a small number.
        raise SuiteError(f"{path} is {'truncated or damaged' if starts_well else 'no ONNX model'}") from None


def read_model(path: Path) -> onnx.ModelProto:
    """Returns the model without its external data. As with `onnx.load`, the file's suffix gives its form."""
    form = _FORMAT_OF.get(path.suffix.lower())
    model = _read_text_form(path, form) if form else _read_binary(path)
    if not model.HasField("graph") or not (model.ir_version or model.graph.node):
        raise SuiteError(f"{path} is {'truncated, or ' if model.ir_version else ''}no ONNX model: it has no graph")
    limits.check_extent(path, model)
    return model


def models_among(names: list[str]) -> list[str]:
    """Returns those of a folder's entries that are its model.

    Other programs use suffixes such as .json and .pbtxt too, so those count only beside a data set, and only last.
    """
    suffixes = {name: Path(name).suffix.lower() for name in sorted(names) if not name.startswith(".")}
    shared = (*TEXT_SUFFIXES, ".pb") if "test_data_set_0" in names else ()
    choices = (
        [name for name in suffixes if name == "model.onnx"],
        [name for name, suffix in suffixes.items() if suffix == ".onnx"],
        [name for name, suffix in suffixes.items() if suffix.startswith(".onnx") and suffix in TEXT_SUFFIXES],
        [name for name, suffix in suffixes.items() if suffix in shared and Path(name).stem == "model"],
        [name for name, suffix in suffixes.items() if suffix in shared and name not in ("case.json", "data.json")],
    )
    return next(filter(None, choices), [])


def model_in(folder: Path) -> Path:
    """Returns the file of a test-data folder's one model."""
    if folder.is_symlink() and not folder.exists():
        raise SuiteError(f"{folder} is a link that leads nowhere")
    names = models_among([path.name for path in folder.iterdir()])
    if not names:
        raise SuiteError(f"{folder} is a folder without a model")
    if len(names) > 1:
        raise SuiteError(f"{folder} has several models ({', '.join(names)}): call one of them model.onnx")
    return folder / names[0]
