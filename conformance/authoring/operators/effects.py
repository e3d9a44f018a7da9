"""Whether an attribute or an optional input matters in a case, going by the definition's statement.

One that is set matters if the outputs change when it is dropped. An attribute at its default matters if they change
when it gets another value. Only then can the case show that an importer ignores it, or has the wrong default.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto

from conformance.authoring.cover import Row
from conformance.authoring.operators.context import Call, Operand
from conformance.authoring.operators.layout import bind
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.schemas import Version
from conformance.core.case import Leeway, Value
from conformance.core.dtypes import is_float
from conformance.failures.budgets import Unspecified, Within

_CLEAR_CHANGE = {"float64": 1e-4, "float32": 1e-4, "float16": 0.02, "bfloat16": 0.15}
"""These shares of an output's scale lie beyond its budget. Narrower floats are compared exactly."""
_ALTERNATIVES = 3


class Setting(NamedTuple):
    """A setting is the state of one attribute or optional input in a call."""

    name: str
    is_default: bool
    choice: str = ""
    """This is the value of an attribute that holds an integer or strings, since it may be enumerated."""


def _attributes(version: Version, call: Call) -> dict[str, Any]:
    """Returns the attributes of the call that are not at their default."""
    values = {n: v.value.tolist() if isinstance(v, Operand) else v for n, v in call.named.items()}
    return {
        name: value
        for name, value in values.items()
        if name in version.attributes and not (np.isscalar(value) and value == version.defaults[name])
    }


def _alternatives(calls: Iterable[tuple[Version, Call]]) -> dict[str, list[Any]]:
    """Returns, for each attribute, the first few values other than its default that the calls give it."""
    found: dict[str, dict[str, Any]] = {}
    for version, call in calls:
        for name, value in _attributes(version, call).items():
            if len(values := found.setdefault(name, {})) < _ALTERNATIVES:
                values[str(value)] = call.named[name]
    return {name: list(values.values()) for name, values in found.items()}


def _settings_of(version: Version, call: Call) -> list[Setting]:
    attributes = _attributes(version, call)
    enumerated = (AttributeProto.INT, AttributeProto.STRING, AttributeProto.STRINGS)
    given = [name for name, operand in zip(version.input_names, call.positional, strict=False) if operand]
    return [
        *(Setting(name, False, str(v) * (version.attributes[name] in enumerated)) for name, v in attributes.items()),
        *(Setting(name, False) for name in version.optional if name in given or name in call.named),
        *(Setting(name, True) for name in version.attributes if name not in attributes),
    ]


def _altered(version: Version, call: Call, setting: Setting, others: Mapping[str, Sequence[Any]]) -> list[Call]:
    """Returns the call without the setting or, for a default, with each of the other values."""
    if setting.is_default:
        return [replace(call, named={**call.named, setting.name: other}) for other in others.get(setting.name, ())]
    names = dict(enumerate(version.input_names))
    inputs = [None if names.get(index) == setting.name else operand for index, operand in enumerate(call.positional)]
    while inputs and inputs[-1] is None:
        inputs.pop()
    named = {name: value for name, value in call.named.items() if name != setting.name}
    return [replace(call, positional=tuple(inputs), named=named)]


def differs(expected: Value, other: Value, leeway: Leeway | None) -> bool:
    """Says whether an output changed clearly. The margin is wide, so that a host's last bits do not decide."""
    if type(expected) is not type(other):
        return True
    if isinstance(expected, list):
        return len(expected) != len(other) or any(differs(*pair, leeway) for pair in zip(expected, other, strict=True))
    if isinstance(expected, dict):
        return expected.keys() != other.keys() or not np.allclose([*expected.values()], [*other.values()], 1e-3)
    if expected is None or (expected.shape, expected.dtype) != (other.shape, other.dtype):
        return expected is not None
    if isinstance(leeway, Unspecified):
        return False
    if not (leeway or is_float(expected.dtype)):
        return bool(np.any(expected != other))
    wide, other = expected.astype(np.float64), other.astype(np.float64)
    scale = np.abs(wide[np.isfinite(wide)]).max(initial=1)
    margin = _CLEAR_CHANGE.get(expected.dtype.name, 0) * scale
    if isinstance(leeway, Within):
        margin = 2 * (leeway.atol + leeway.rtol * scale)
    return not np.allclose(other, wide, rtol=0, atol=margin, equal_nan=True)


class Effects:
    """Tells what the rows of one definition set, and which of those settings matter."""

    def __init__(
        self,
        plan: Plan,
        versions: Mapping[int, Version],
        call_of: Callable[[Row], Call],
        outputs_of: Callable[[Row, Call], list[Value]] | None,
    ) -> None:
        """`outputs_of` gives the statement's outputs for a call. Without it, every setting is taken to matter."""
        self._plan, self._versions, self._outputs_of = plan, versions, outputs_of
        self._call_with = cache(lambda items: call_of(dict(items)))

    def _call_of(self, row: Row) -> Call:
        return self._call_with(frozenset(row.items()))

    def settings(self, row: Row) -> list[Setting]:
        return _settings_of(self._versions[row["version"]], self._call_of(row))

    def elements(self, row: Row) -> float:
        """Returns the size of the row's largest tensor of data, or 0 if one of them is empty."""
        operands = [each for each in self._call_of(row).positional if each and each.role == "data" and not each.type]
        sizes = [operand.value.size for operand in operands]
        return max(sizes, default=np.inf) if all(sizes) else 0

    def ranks(self, row: Row) -> tuple[int | None, ...]:
        """Returns the rank of each tensor among the node's inputs. All from 3 on count as one."""
        inputs = bind(self._versions[row["version"]], self._call_of(row))[0]
        return tuple(min(len(each.shape), 3) if each and not each.type else None for each in inputs)

    def outline(self, row: Row) -> object:
        """Returns all that the row's node shows without its values: the settings, and the shapes of the operands."""
        return self.settings(row), [
            np.shape(each.value) for each in self._call_of(row).positional if each and not each.type
        ]

    @cached_property
    def _others(self) -> dict[str, list[Any]]:
        singles = self._plan.settled([{}, *self._plan.values()])
        return _alternatives((self._versions[row["version"]], self._call_of(row)) for row in singles)

    def mattering(self, row: Row, settings: list[Setting]) -> list[Setting]:
        if not (settings and (outputs_of := self._outputs_of)):
            return settings
        version, call = self._versions[row["version"]], self._call_of(row)
        expected = cache(lambda: outputs_of(row, call))

        def changes(other: Call) -> bool:
            try:
                pairs = enumerate(zip(expected(), outputs_of(row, other), strict=True))
            except Exception:  # The operands do not fit the altered node, or the run will report a broken case.
                return True
            return any(differs(*pair, call.leeway.get(position)) for position, pair in pairs)

        return [
            s for s in settings if any(map(changes, _altered(version, call, s, self._others if s.is_default else {})))
        ]
