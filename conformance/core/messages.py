"""Messages without their particulars, so that one cause gives one text."""

import re
from collections.abc import Collection
from functools import cache, lru_cache

import onnx

NO_SUCH_OPERATOR = "no such operator"
_PARTICULARS = re.compile(r"0x[0-9a-fA-F]+|\b[xtcS]\d+(?!\d)|-?\d+(\.\d+)?(e[-+]?\d+)?")
_BRACKETS = re.compile(r"\((?!at )[^()]*\)|\[(?!at )[^\[\]]*\]|\{[^{}]*\}")


def normalised(message: str) -> str:
    """Returns the message without what changes from graph to graph: names, numbers, shapes and argument lists."""
    text = _PARTICULARS.sub("#", " ".join(message.split()))
    while (shorter := _BRACKETS.sub("#", text)) != text:
        text = shorter
    return re.sub(r"#([\s,.x*+/?#-]*#)?", "#", text)


_NOISE = re.compile(
    "|".join(
        [
            r"\s*\[at \w+\]|\(one source only: \w+\)",
            r"OpenCV\([^)]*\)|in function '[^']*'",
            r"(?:\w:)?[\w.@+-]*[/\\](?:[\w.@+-]+[/\\])*(?=[\w+-]+\.(?:c|cc|cpp|h|hpp|rs|py)\b)",  # a folder
            r"(?<=\.cc:)\d+ .*?\)(?: const)?(?: \[with [^\]]*\])?(?= )",  # onnxruntime's C++ signature
            r"Check 'false' failed at \S+\nFrontEnd API failed with \w+:\nModel wasn't fully converted\.[^\n]*",
            r"While validating (?:ONNX )?node '.*?'(?:: | with friendly_name '.*?':)",
            r"\nSummary:|-- Conversion is failed for: .*",
            r"(?s:Available implementations:.*)",
            r"\n# Metadata omitted\.[^.]*\.",
        ]
    )
)
_PREAMBLE = re.compile(
    r"(?s:.*Caused by:\n(?:.*\n\d+: |0: )?)"  # tract lists the root cause last
    r"|(?:\w+: )?(?:Exception from \S+\n)+"  # OpenVINO lists the frames that passed it on
    r"|.*?Status Message: |TractError: "
)
_NAMES = re.compile(r"""(?<!KeyError: )(?<!attribute )(['"`])[^'"`\s]*\1|(?<=name: )\S+|(?<=param=)\w+""")
_DTYPES = re.compile(
    r"(?i)\b(?:T\.|CV_)?(?:(?:u?int|b?float|complex|b?f|[iuc])\d+(?:_?e\d\w*|x\d+)?|bool(?:ean)?|string|double|float)(?:_t)?\b"
)
_NO_SUCH_OPERATOR = re.compile(
    r"Unimplemented\(\w+\)|No conversion rule found|operators are not supported for frontend|Unsupported operations:"
    r"|No registered implementation for operator|Can't create layer"
)
_GIST_LENGTH = 200
_AT = re.compile(r"\[at (\w+)\]")
# "Not Implemented" and "Shape mismatch" name no operator.
_PROSE = re.compile(r"\b(?:And|Constant|If|Not|Or|Range|Shape|Size|Where) (?:[a-z]|Impl)")


@cache
def operator_domains() -> dict[str, str]:
    return {schema.name: schema.domain for schema in onnx.defs.get_all_schemas_with_history()}


@lru_cache(1 << 15)
def operators_named(message: str) -> tuple[str, ...]:
    """Returns the words of a refusal that may name the failing operator, the likeliest first."""
    words = re.findall(r"\b[A-Z][A-Za-z0-9]*", _PROSE.sub("", message.partition("Available implementations")[0]))
    names = _AT.findall(message) or [name for word in reversed(words) for name in (word, word.rstrip("0123456789"))]
    return tuple(name for name in names if name in operator_domains())


def core(message: str) -> str:
    """Returns the part of a refusal that gives its reason, without what differs between builds."""
    start = _PREAMBLE.match(message)
    return _NOISE.sub(" ", message[start.end() if start else 0 :])


def gist(message: str, operators: Collection[str]) -> str:
    """Returns what refusals with one cause share, across models, dtypes, systems and, where it can be, releases."""
    if _NO_SUCH_OPERATOR.search(message):
        return NO_SUCH_OPERATOR
    text = _DTYPES.sub("#", _NAMES.sub("#", core(message)))
    text = re.sub(r"\b[A-Z][A-Za-z0-9]*", lambda m: "#" if m[0] in operators else m[0], text)
    return " ".join(re.findall(r"[A-Za-z_]{2,}", normalised(text)))[:_GIST_LENGTH]
