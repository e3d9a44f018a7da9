"""Telling whether a part or a changed form of a model fails as the model does."""

import re
from dataclasses import replace

from conformance.core.case import Case
from conformance.core.graph.types import dim_protos
from conformance.core.graph.walk import declarations
from conformance.core.messages import NO_SUCH_OPERATOR, gist
from conformance.core.result import Result
from conformance.core.signature import Signature

_WORD = re.compile(r"[A-Za-z_]\w*")
_SIZE = re.compile(r"\b(?:Sym|Val)\(0\)|\bunk(?:__|nown_\d+_)\d+")
"""These are sizes too: as tract prints them, and under the names that onnx and the tract adapter make up."""


class Symptom:
    def __init__(self, case: Case, result: Result) -> None:
        symbols = {dim.dim_param for value in declarations(case.model) for dim in dim_protos(value)}
        self._symbols = {word for symbol in symbols for word in _WORD.findall(symbol)}
        self._operators, self._result = case.operators, result

    def without_symbols(self, result: Result) -> Result:
        """A message quotes a symbol where the model with pinned shapes has a number, so both count as sizes."""
        message = re.sub(r"\w+", lambda m: "0" if m[0] in self._symbols or m[0].isdigit() else m[0], result.message)
        return replace(result, message=_SIZE.sub("0", message))

    def _lacking(self, result: Result) -> set[str]:
        """Returns the operators that a refusal names as missing."""
        is_list = result.verdict == "unsupported" and gist(result.message, ()) == NO_SUCH_OPERATOR
        return set(_WORD.findall(re.sub(r'"[^"]*"', "", result.message))) & self._operators if is_list else set()

    def shows_in(self, other: Result) -> bool:
        """Where an importer lists all the operators that it lacks, one of them is enough."""
        if other.stage == self._result.stage and self._lacking(other) & self._lacking(self._result):
            return True
        return Signature.of(self.without_symbols(other)) == Signature.of(self.without_symbols(self._result))
