"""Prints a failure as a short pytest test for the importer's own repository, with the model in ONNX's text syntax.

The test asserts what should happen, so it fails until the bug is mended.
"""

import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from google.protobuf import text_format
from onnx import helper, numpy_helper

from conformance.core.case import Case, Value
from conformance.core.description import RunDescription
from conformance.core.dtypes import is_integer
from conformance.core.graph.edit import copy_of
from conformance.core.graph.tensors import tensors_of
from conformance.core.result import Result
from conformance.core.text import one_line
from conformance.failures.budgets import at_precision
from conformance.failures.verdicts import Verdict
from conformance.judging.evidence import Evidence
from conformance.judging.tolerance import arrays_in
from conformance.reproducers.bug_report import has_script
from conformance.reproducers.plugin_calls import printed_calls
from conformance.reproducers.tolerances import limit_of
from conformance.reproducers.wording import is_at_memory_cap
from conformance.worker.adapters import BUILT_IN
from conformance.worker.facts import Symptom
from conformance.worker.importer import PrintedCalls

_WIDTH, _MOST_LINES, _MOST_ELEMENTS, _FEW_ELEMENTS = 120, 150, 4096, 64
_SAVE = 'onnx.save(model, path := str(tmp_path / "model.onnx"))'
_NOT_IN_A_FEW_LINES = {
    **dict.fromkeys(
        (Symptom.BINDING_LIMIT, Symptom.BINDING_OUTPUT_LIMIT),
        "the importer's Python binding has no way to pass these values",
    ),
    **dict.fromkeys(
        (Symptom.NEW_INPUT, Symptom.OTHER_INPUT_SHAPE, Symptom.OTHER_TYPE),
        "the inputs and outputs of the two models take more than a few lines to compare",
    ),
    **dict.fromkeys(
        (Symptom.OVERWRITTEN_INPUT, Symptom.OVERWRITTEN_OUTPUT),
        "watching values across several runs takes more than a few lines",
    ),
}


class NotWritable(Exception):
    """The failure cannot be put into a short test. The message says why."""


def _with_typed_data(model: onnx.ModelProto) -> onnx.ModelProto:
    """Returns a copy whose tensors hold their values as the parser stores them, which the printer can all print."""
    copy = copy_of(model)
    for tensor in tensors_of(copy):
        if tensor.HasField("raw_data"):
            values = numpy_helper.to_array(tensor)
            tensor.CopyFrom(helper.make_tensor(tensor.name, tensor.data_type, tensor.dims, values))
    return copy


def _fields(model: onnx.ModelProto) -> str:
    """Returns all that the model says. The parser sets some names to "" that the model leaves unset."""
    return re.sub(r'(?m)^ *(name|domain|overload): ""\n', "", text_format.MessageToString(model))


def _model_text(case: Case) -> str:
    if case.external or case.on_disk:
        raise NotWritable("ONNX's text syntax cannot hold external data")
    if len(case.data) > 8 * _MOST_ELEMENTS:
        raise NotWritable("the model is too large to paste")
    try:
        model = _with_typed_data(case.model)
        text = onnx.printer.to_text(model)
        is_exact = _fields(onnx.parser.parse_model(text)) == _fields(model) and '"""' not in text
    except (ValueError, TypeError, RuntimeError, onnx.parser.ParseError):
        is_exact = False
    if not is_exact:
        raise NotWritable("ONNX's text syntax cannot hold this model exactly")
    text = re.sub(r"\A<\n(.*?)\n>", lambda header: f"<{' '.join(header[1].split())}>", text, flags=re.DOTALL)
    lines = [line.rstrip(" ") for line in text.rstrip("\n").split("\n")]
    return "\n".join(line if '"' in line else _wrapped(re.sub(r",(?=[-\d])", ", ", line)) for line in lines)


def _wrapped(line: str) -> str:
    """Breaks a line only after commas, which stand inside brackets."""
    indent, tied = " " * (len(line) - len(line.lstrip()) + 4), re.sub("(?<!,) ", "\0", line)
    rows = textwrap.wrap(tied, _WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)
    return "\n".join(rows).replace("\0", " ")


def _string(text: str) -> str:
    """Returns a literal that `_wrapped` does not break."""
    literal = f'"{text}"' if text.isascii() and text.isidentifier() else ascii(text)
    return literal.replace(", ", r",\x20")


def _number(value: Any) -> str:
    """Returns the shortest literal that gives the value back in its own dtype."""
    text = str(value.item() if value.dtype.kind in "biu" else value)
    return {"nan": "np.nan", "inf": "np.inf", "-inf": "-np.inf"}.get(text, text)


def _literal(value: Value, calls: PrintedCalls) -> str:
    is_plain = isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.dtype.isbuiltin == 1
    if not is_plain and not calls.takes_any_value:
        raise NotWritable("it needs values that this importer's binding takes only after a conversion")
    if isinstance(value, list):
        return f"[{', '.join(_literal(item, calls) for item in value)}]"
    if not isinstance(value, np.ndarray):
        return ascii(value)
    if value.size > _MOST_ELEMENTS:
        raise NotWritable("its tensors are too large to paste")
    if value.dtype == object:
        items, dtype = [_string(item) for item in value.flat], "object"
    else:
        items = [_number(item) for item in value.flat]
        dtype = f'"{value.dtype.name}"' if value.dtype.isbuiltin == 1 else f"ml_dtypes.{value.dtype.name}"
    if not value.ndim:
        return f"np.array({items[0]}, {dtype})"
    return f"np.array([{', '.join(items)}], {dtype})" + (f".reshape{value.shape}" if value.ndim > 1 else "")


def _assertions(name: str, want: Value, limit: Any, calls: PrintedCalls) -> Iterator[str]:
    if isinstance(want, list):
        yield f"assert isinstance({name}, list) and len({name}) == {len(want)}"
        for position, pair in enumerate(zip(want, limit, strict=True)):
            yield from _assertions(f"{name}[{position}]", *pair, calls)
    elif not isinstance(want, np.ndarray):
        yield f"assert {name} {'is' if want is None else '=='} {_literal(want, calls)}"
    elif "low" in limit:  # The values are not checked.
        yield f'assert ({name}.shape, {name}.dtype.name) == ({want.shape}, "{want.dtype.name}")'
        bounds = {">=": limit["low"], "<=": limit["high"]}
        yield from (f"assert np.all({name} {sign} {bound})" for sign, bound in bounds.items() if bound is not None)
    else:
        if limit.get("squeeze"):  # The spec leaves open which dims of size 1 there are.
            name, want = f"{name}.squeeze()", want.squeeze()
        yield f"expected = {_literal(want, calls)}"
        if want.dtype != object:
            yield f"assert ({name}.shape, {name}.dtype) == (expected.shape, expected.dtype)"
        if (limit["rtol"] or limit["atol"]) and is_integer(want.dtype):  # No float holds every int64.
            yield "expected = expected.astype(object)"
            allowed = f"{limit['atol']} + {limit['rtol']} * abs(expected)"
            yield f"assert np.all(abs({name}.astype(object) - expected) <= {allowed})"
        elif limit["rtol"] or limit["atol"]:
            cast = "" if want.dtype.isbuiltin == 1 else ".astype(float)"
            within = f"rtol={limit['rtol']:.3g}, atol={limit['atol']:.3g}"
            yield f"np.testing.assert_allclose({name}{cast}, expected{cast}, {within})"
            if limit.get("mean"):
                yield f"assert np.abs({name}{cast} - expected{cast}).mean() <= {limit['mean']:.3g}"
        else:
            yield f"np.testing.assert_array_equal({name}, expected)"


def _size(value: Any) -> int:
    return sum(array.size for array in arrays_in(value))


def _operand(value: Value, calls: PrintedCalls, values_matter: bool) -> str:
    """Returns an input's literal. Many floats are data, on which only an answer depends, so ones may stand in."""
    is_data = isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.dtype.isbuiltin == 1
    if is_data and value.size > _FEW_ELEMENTS // 4 and not values_matter:
        return f'np.ones({value.shape}, "{value.dtype.name}")'
    return _literal(value, calls)


def _runs(case: Case, evidence: Evidence, result: Result, calls: PrintedCalls) -> Iterator[str]:
    """Yields the lines that run the data sets. They check the output that is wrong, or else all where that is short."""
    wrong = result.facts.wrong_output
    checks_all = not wrong and (result.verdict.is_wrong_answer or 0 < _size(evidence.expected) <= _FEW_ELEMENTS)
    feeds = case.inputs[: wrong[0] + 1] if wrong else case.inputs
    for index, feed in enumerate(feeds):
        checked = [wrong[1]] if wrong and feed is feeds[-1] else range(len(case.output_ports) * checks_all)
        items = [f"{_string(name)}: {_operand(value, calls, bool(checked))}" for name, value in feed.items()]
        yield f"inputs = {{{', '.join(items)}}}"
        yield from calls.run.replace("{results}", "[result]" if len(case.output_ports) == 1 else "result").splitlines()
        for position in checked:
            want = evidence.expected[index][position]
            limit = limit_of(at_precision(evidence.budgets, result.facts.precision)[position], want)
            if result.verdict is not Verdict.WRONG_VALUE and isinstance(want, np.ndarray) and want.size > _FEW_ELEMENTS:
                limit = {"low": None, "high": None}
            yield from _assertions(f"outputs[{position}]", want, limit, calls)


def _body(case: Case, evidence: Evidence, result: Result, calls: PrintedCalls) -> list[str]:
    """Returns the test's lines. A failure before the run needs no data, so it has the run only where that is short."""
    needs_run = result.stage.needs_data or calls.runs_to_import
    if needs_run and not calls.run:
        raise NotWritable("this importer runs nothing, and its inferred types take more than a few lines to compare")
    try:
        runs = list(_runs(case, evidence, result, calls)) if calls.run else []
    except NotWritable:
        if needs_run:
            raise
        runs = []
    is_short = len("".join(runs)) <= 8 * _WIDTH
    build = calls.build if isinstance(calls.build, str) else calls.build(case.model)
    ports = (", ".join(f"{key}={value!a}" for key, value in port._asdict().items()) for port in case.output_ports)
    build = build.replace("ports = {ports}", f"ports = [{', '.join(f'SimpleNamespace({port})' for port in ports)}]")
    lines = (
        [_SAVE] * bool(re.search(r"[(, ]path[,)\]]", build))
        + build.splitlines()
        + (runs if needs_run or is_short or case.invalid else [])
    )
    if case.invalid and result.verdict is Verdict.CRASH and calls.imports.endswith("subprocess"):
        lines = [
            "with pytest.raises((subprocess.CalledProcessError, AssertionError)) as refusal:",
            *(f"    {x}" for x in lines),
        ]
        return [
            *lines,
            'assert 0 < getattr(refusal.value, "returncode", 1) < 124  # The others are statuses of a death.',
        ]
    if case.invalid:
        return [f"with pytest.raises(Exception):  # {one_line(case.invalid.rule, 80)}", *(f"    {x}" for x in lines)]
    return lines


def pytest_name(finding: str) -> str:
    return "test_" + finding.replace("-", "_")


def pytest_source(finding: str, case: Case, evidence: Evidence, result: Result, about: RunDescription) -> str:
    """Returns the source of a test file for the finding with this id, or raises `NotWritable`."""
    importer, calls = result.importer, None
    if has_script(importer, about):
        calls = printed_calls(importer, about) if importer in about.plugins else BUILT_IN[importer].test
    if calls is None:
        raise NotWritable("the suite does not know this importer's calls")
    if why := _NOT_IN_A_FEW_LINES.get(result.facts.symptom):
        raise NotWritable(why)
    text = _model_text(case)
    lines = _body(case, evidence, result, calls)
    if is_at_memory_cap(result):  # Without the cap, the test could take all of the machine's memory.
        lines.insert(
            0, f"resource.setrlimit(resource.RLIMIT_DATA, ({about.limits.memory >> 20} << 20, resource.RLIM_INFINITY))"
        )
    body = "\n".join(_wrapped(f"    {x}") if "np.array([" in x else f"    {x}" for x in lines)
    modules = {
        "resource.": "resource",
        "ml_dtypes.": "ml_dtypes",
        "np.": "numpy as np",
        "": "onnx",
        "pytest.": "pytest",
    }
    imports = [f"import {module}" for word, module in modules.items() if word in body] + calls.imports.splitlines()
    if (text + body).count("\n") > _MOST_LINES:
        raise NotWritable("its tensors are too large to paste")
    # An escape or a no-break space in a name would not survive a terminal or a clipboard.
    prefix = "r" if text.isascii() and text.replace("\n", "").isprintable() else ""
    text = text if prefix else "\n".join(line.encode("unicode_escape").decode() for line in text.split("\n"))
    observed = "it kills the process" if result.verdict is Verdict.CRASH else one_line(result.message, 90)
    return (
        "\n".join(imports)
        + f"\n\n\ndef {pytest_name(finding)}({'tmp_path' * ('tmp_path' in body)}):\n    # Observed: {observed}\n"
        + f'    model = onnx.parser.parse_model({prefix}"""\n{text}""")\n{body}\n'
    )
