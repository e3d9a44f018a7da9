"""Takes the particulars out of an importer's message, so that one cause gives one text."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Collection

import onnx

from conformance.worker.adapters import RULES

_PARTICULARS = re.compile(r"0x[0-9a-fA-F]+|\b[xtcS]\d+(?!\d)|-?\d+(\.\d+)?(e[-+]?\d+)?")
_BRACKETS = re.compile(r"\((?!at )[^()]*\)|\[(?!at )[^\[\]]*\]|\{[^{}]*\}")
_AT = re.compile(r"\[at (\w+)\]")
"""An adapter that knows the failing node ends the message with this mark."""
_FOLDER = r"(?:\w:)?[\w.@+-]*[/\\](?:[\w.@+-]+[/\\])*(?=[\w+-]+\.(?:c|cc|cpp|h|hpp|rs|py)\b)"
_NOISE = re.compile(rf"\s*\[at \w+\]|{_FOLDER}|{RULES.noise}")
_NAMES = re.compile(r"""(?<!KeyError: )(?<!attribute )(['"`])[^'"`\s]*\1|(?<=name: )\S+|(?<=param=)\w+""")
_DTYPES = re.compile(
    r"(?i)\b(?:T\.|CV_)?(?:(?:u?int|b?float|complex|b?f|[iuc])\d+(?:_?e\d\w*|x\d+)?|bool(?:ean)?|string|double|float)(?:_t)?\b"
)
_PROSE = re.compile(r"\b(?:And|Constant|If|Not|Or|Range|Shape|Size|Where) (?:[a-z]|Impl)")
"""Phrases such as "Not Implemented" and "Shape mismatch" name no operator."""
_SIZES = re.compile(rf"\bunk__\d+|{RULES.sizes}")
_GIST_LENGTH = 200


@lru_cache(None)
def operator_domains() -> dict[str, str]:
    return {schema.name: schema.domain for schema in onnx.defs.get_all_schemas_with_history()}


def without_brackets(text: str) -> str:
    """Returns the text with # for each shape and argument list."""
    while (shorter := _BRACKETS.sub("#", text)) != text:
        text = shorter
    return text


def normalised(message: str) -> str:
    """Returns the message without what changes from graph to graph: names, numbers, shapes and argument lists."""
    text = without_brackets(_PARTICULARS.sub("#", " ".join(message.split())))
    return re.sub(r"#([\s,.x*+/?#-]*#)?", "#", text)


def without_symbols(message: str, symbols: Collection[str]) -> str:
    """Returns the message with 0 for each size, whether it is a number, one of these words or a made-up name."""
    return _SIZES.sub("0", re.sub(r"\w+", lambda m: "0" if m[0] in symbols or m[0].isdigit() else m[0], message))


@lru_cache(1 << 15)
def operators_named(message: str) -> tuple[str, ...]:
    """Returns the words of a refusal that may name the failing operator, the likeliest first."""
    words = re.findall(r"\b[A-Z][A-Za-z0-9]*", _PROSE.sub("", message.partition("Available implementations")[0]))
    names = _AT.findall(message) or [name for word in reversed(words) for name in (word, word.rstrip("0123456789"))]
    return tuple(name for name in names if name in operator_domains())


def core(message: str) -> str:
    """Returns the part of a refusal that gives its reason, without what differs between builds."""
    start = re.match(RULES.preamble, message)
    return _NOISE.sub(" ", message[start.end() if start else 0 :])


def gist(message: str) -> str:
    """Returns what refusals with one cause share, across models, dtypes, systems and, where it can be, releases."""
    text = _DTYPES.sub("#", _NAMES.sub("#", core(message)))
    text = re.sub(r"\b[A-Z][A-Za-z0-9]*", lambda m: "#" if m[0] in operator_domains() else m[0], text)
    return " ".join(re.findall(r"[A-Za-z_]{2,}", normalised(text)))[:_GIST_LENGTH]
