"""Reading `case.json`, the notes beside a test-data folder's model."""

import dataclasses
import json
import math
from pathlib import Path
from typing import Any

from conformance.core.case import Invalid, Leeway
from conformance.core.errors import SuiteError
from conformance.corpus import limits
from conformance.failures.budgets import Unspecified, Within


def read_object(path: Path) -> dict[str, Any]:
    """Returns the object in a JSON file, which is empty where there is no such file."""
    if not path.exists():
        return {}
    limits.screen(path, limits.TEXT_BYTES)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{path} is no valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise SuiteError(f"{path} must hold an object")
    return content


def invalid_in(folder: Path) -> Invalid | None:
    """Returns the rule that the folder's case breaks, if it is marked as invalid."""
    path = folder / "case.json"
    notes = read_object(path)
    if not isinstance(notes.get("valid", True), bool):
        raise SuiteError(f'{path}: "valid" must be true or false without quotes')
    if notes.get("valid", True):
        return None
    if (visible := notes.get("visible")) not in (None, "import", "run"):
        raise SuiteError(f'{path}: "visible" must be "import" or "run", not {json.dumps(visible)}')
    return Invalid(str(notes.get("rule") or "the case is marked invalid"), visible, str(notes.get("spec") or ""))


def _one_leeway(given: Any) -> Leeway:
    """Raises a ValueError that says what is wrong."""
    if not isinstance(given, dict) or not isinstance(given.get("reason"), str):
        raise ValueError('it must be an object with a "reason"')
    kind = Within if {"rtol", "atol"} & given.keys() else Unspecified
    defaults = {field.name: field.default for field in dataclasses.fields(kind)}
    for name, value in given.items():
        if name not in defaults:
            raise ValueError(f"{json.dumps(name)} does not belong with {', '.join(defaults)}")
        number = type(value) is float or (type(value) is int and abs(value) < 1 << 64)
        if name in ("rtol", "atol", "share", "steps", "mean") and not (number and 0 <= value < math.inf):
            raise ValueError(f'"{name}" must be a number of 0 or more without quotes, not {json.dumps(value)}')
        if name in ("low", "high") and not (value is None or (number and not math.isnan(value))):
            raise ValueError(f'"{name}" must be null or a number without quotes, not {json.dumps(value)}')
        if name == "precision" and value != "":
            raise ValueError('"precision" belongs to the importer: give --precision')
        if isinstance(defaults[name], bool) and not isinstance(value, bool):
            raise ValueError(f'"{name}" must be true or false without quotes')
    if given.get("low") is not None and given.get("high") is not None and given["low"] > given["high"]:
        raise ValueError('"low" is above "high"')
    return kind(**given)


def leeway_in(folder: Path, outputs: int) -> dict[int, Leeway]:
    """Returns the leeway by output position, for a model with this many outputs."""
    path, leeway = folder / "case.json", {}
    given = read_object(path).get("leeway", {})
    if not isinstance(given, dict):
        raise SuiteError(f'{path}: "leeway" must be an object such as {{"0": {{"reason": "...", "rtol": 0.001}}}}')
    for position, fields in given.items():
        try:
            if position not in map(str, range(outputs)):
                raise ValueError(f"its key must be the position of an output, from 0 to {outputs - 1}")
            leeway[int(position)] = _one_leeway(fields)
        except ValueError as error:
            raise SuiteError(f'{path} has a malformed "leeway" at {json.dumps(position)}: {error}') from None
    return leeway
