"""Messages without their particulars, so that one cause gives one text."""

import re

REFUSALS = ("error", "unsupported")
_PARTICULARS = re.compile(r"0x[0-9a-fA-F]+|\b[xtcS]\d+(?!\d)|-?\d+(\.\d+)?(e[-+]?\d+)?")
_BRACKETS = re.compile(r"\((?!at )[^()]*\)|\[(?!at )[^\[\]]*\]|\{[^{}]*\}")


def normalised(message: str) -> str:
    """A message without what changes from graph to graph: names, numbers, shapes and argument lists."""
    text = _PARTICULARS.sub("#", " ".join(message.split()))
    while (shorter := _BRACKETS.sub("#", text)) != text:
        text = shorter
    return re.sub(r"#([\s,.x*+/?#-]*#)?", "#", text)
