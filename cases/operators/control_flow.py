"""If, Loop and Scan as single nodes with small bodies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from conformance.authoring import Call, Context, Operand, Unspecified, element_type

from ._bodies import can_add, evaluate, subgraph, typed
from ._sparing import sparing_operator


def _labels(names: str) -> dict[str, str]:
    return {name: name for name in names.split()}


def _if(cond: np.ndarray, then_branch: onnx.GraphProto, else_branch: onnx.GraphProto) -> tuple[Any, ...]:
    return tuple(evaluate(then_branch if cond.item() else else_branch, outer={"cond": cond}))


def _branch(c: Context, name: str, shapes: Sequence[Sequence[int]], form: str = "constants") -> onnx.GraphProto:
    values = {f"{name}{index}": c.draw.array(shape, c.dtype) for index, shape in enumerate(shapes)}
    first, tensor = f"{name}0", typed(c.dtype, shapes[0])
    if form == "initializers":
        outputs = [f"{typed(c.dtype, value.shape)} {key}_out" for key, value in values.items()]
        return subgraph([], outputs, [f"{key}_out = Identity({key})" for key in values], values, name=name)
    if form == "constants":
        outputs = [f"{typed(c.dtype, value.shape)} {key}" for key, value in values.items()]
        return subgraph([], outputs, [], constants=values, name=name)
    c.require(len(shapes) == 1 and c.version >= {"sequence": 13, "optional": 16}.get(form, 1))
    empty = f"Optional<type = {tensor}>()"
    declared, nodes = {
        "captured": (tensor, [f"flag = Cast<to = {element_type(c.dtype)}>(cond)", f"result = Sub({first}, flag)"]),
        "sequence": (f"seq({tensor})", [f"result = SequenceConstruct({first}{f', {first}' * (name == 'then')})"]),
        "optional": (f"optional({tensor})", [f"result = {f'Optional({first})' if name == 'then' else empty}"]),
    }[form]
    return subgraph([], [f"{declared} result"], nodes, constants=values, name=name)


@sparing_operator(
    "If",
    _if,
    dtype_of="V",
    taken={"then": True, "else": False},
    cond_shape={"scalar_cond": "", "rank1_cond": "1", "rank2_cond": "1 1"},
    results={
        "alike": ([[2, 3]], [[2, 3]]),
        "scalars": ([[]], [[]]),
        "three_outputs": ([[2, 3], [], [4]], [[2, 3], [], [4]]),
        "unequal_dims": ([[2, 3]], [[4, 1]]),
        "one_empty": ([[0, 3]], [[2, 3]]),
    },
    form=_labels("constants initializers captured sequence optional"),
)
def if_(c: Context, taken: bool, cond_shape: str, results: tuple[Any, Any], form: str) -> Call:
    c.require(results[0] == results[1] or c.version >= 11)
    c.require(form != "captured" or not cond_shape)
    cond = c.data(np.full(c.shape(cond_shape), taken != c.dim("flipped", 0, 1)), dtype="bool")
    then, otherwise = _branch(c, "then", results[0], form), _branch(c, "else", results[1], form)
    return c.call(cond, then_branch=then, else_branch=otherwise, outputs=len(results[0]))


@if_.invalid("output_counts", "both branches must have the same number of outputs", shown_by="node")
def if_counts(c: Context, broken: bool) -> Call:
    then, otherwise = _branch(c, "then", [[2]]), _branch(c, "else", [[2]] * (1 + broken))
    return c.call(c.data(True, dtype="bool"), then_branch=then, else_branch=otherwise)


@if_.invalid("cond_size", "the condition must have a single element", shown_by="shape", spec="If, input cond")
def if_cond(c: Context, broken: bool) -> Call:
    cond = c.data([True, False] if broken else [True], dtype="bool")
    return c.call(cond, then_branch=_branch(c, "then", [[2]]), else_branch=_branch(c, "else", [[2]]))


@if_.invalid("node_outputs", "the node must have as many outputs as its branches", shown_by="node")
def if_node_outputs(c: Context, broken: bool) -> Call:
    then, otherwise = (_branch(c, name, [[2], [3]]) for name in ("then", "else"))
    return c.call(c.data(True, dtype="bool"), then_branch=then, else_branch=otherwise, outputs=1 if broken else 2)


@if_.invalid("branch_types", "both branches must give the same types", shown_by="node")
def if_branch_types(c: Context, broken: bool) -> Call:
    value = c.draw.array([2], "i64" if broken else c.dtype)
    otherwise = subgraph([], [f"{typed(value.dtype, [2])} other"], [], constants={"other": value}, name="else")
    return c.call(c.data(True, dtype="bool"), then_branch=_branch(c, "then", [[2]]), else_branch=otherwise)


def _loop(count: Any, cond: Any, *initial: Any, body: onnx.GraphProto) -> tuple[Any, ...]:
    outer = {f"v_initial_{index}": value for index, value in enumerate(initial)}
    going, state, trips = cond is None or cond.item(), list(initial), 0
    emitted: list[list[Any]] = [[] for _ in body.output[1 + len(initial) :]]
    while going and (count is None or trips < count.item()):
        again, *results = evaluate(body, [np.int64(trips), np.bool_(going), *state], outer)
        going, state, trips = cond is None or bool(again), results[: len(initial)], trips + 1
        for values, result in zip(emitted, results[len(initial) :], strict=True):
            values.append(result)
    return (*state, *(np.stack(values) if trips else np.zeros((0, *initial[0].shape)) for values in emitted))


ENDINGS = {
    "three_trips": (3, True, None),
    "count_only": (3, None, None),
    "cond_only": (None, True, 2),
    "early_exit": (9, True, 2),
    "count_reached": (2, True, 5),
    "largest_count": (2**63 - 1, True, 2),
    "varying_count": ("varies", True, None),
    "one_trip": (1, True, None),
    "zero_trips": (0, True, None),
    "false_at_start": (3, False, None),
}
"""The trip count, the condition, and the iteration in which the body says stop.

No body says stop where the condition is left out: the spec's table ignores that, and its text does not.
"""


def _loop_parts(c: Context, form: str, shape: str) -> tuple[list[Operand], list[str], list[str], list[str]]:
    """The initial values, the body's carried inputs, its carried and scan outputs, and its nodes."""
    a, b = c.tensor(shape), c.tensor(shape)
    t = typed(c.dtype, {"declared_dims": a.shape, "undeclared_rank": None}.get(form, len(a.shape)))
    if form == "no_carried":
        c.require(c.version >= 11 and shape == "B")
        return [], [], [f"{typed(c.dtype, 0)} y"], [f"y = Cast<to = {element_type(c.dtype)}>(i)"]
    if form == "growing":
        c.require(a.shape and c.version >= 11)
        return [a], [f"{t} a"], [f"{t} a2"], ["a2 = Concat<axis = 0>(a, v_initial_0)"]
    if form == "sequence":
        c.require(c.version >= 13)
        nodes = ["a2 = Add(a, a)", "s2 = SequenceInsert(s, a)"]
        return [a, c.sequence([b])], [f"{t} a", f"seq({t}) s"], [f"{t} a2", f"seq({t}) s2"], nodes
    if form == "optional":
        c.require(c.version >= 16)
        nodes = ["a = OptionalGetElement(o)", "twice = Add(a, a)", "o2 = Optional(twice)"]
        return [c.optional(a)], [f"optional({t}) o"], [f"optional({t}) o2"], nodes
    if form == "counter":
        nodes = [f"n = Cast<to = {element_type(c.dtype)}>(i)", "a2 = Sub(a, n)", "y = Identity(a2)", "z = Identity(i)"]
        return [a], [f"{t} a"], [f"{t} a2", f"{t} y", "int64 z"], nodes
    nodes = ["a2 = Identity(b)", "b2 = Add(a, b)" if can_add(c) else "b2 = Identity(a)"]
    outputs = [f"{t} a2", f"{t} b2"]
    if form != "no_scan_output":
        nodes, outputs = [*nodes, "y = Identity(a)"], [*outputs, f"{t} y"]
    return [a, b], [f"{t} a", f"{t} b"], outputs, nodes


@sparing_operator(
    "Loop",
    _loop,
    dtype_of="V",
    ending=ENDINGS,
    form=_labels("pair no_scan_output counter no_carried growing sequence optional declared_dims undeclared_rank"),
    shape={"rank1": "B", "rank0": "", "rank3": "A 1 C"},
)
def loop(c: Context, ending: tuple[Any, bool | None, int | None], form: str, shape: str) -> Call:
    count, cond, last = ending
    initial, inputs, outputs, nodes = _loop_parts(c, form, shape)
    if (count == 0 or cond is False) and form != "declared_dims":
        # With no iteration, only the body's declaration can give a scan output its other dims.
        c.require(initial)
        outputs = outputs[: len(initial)]
    nodes += ["again = Identity(going)" if last is None else "again = Less(i, last)"]
    constants = {} if last is None else {"last": np.array(last, np.int64)}
    body = subgraph(["int64 i", "bool going", *inputs], ["bool again", *outputs], nodes, constants=constants)
    trips = c.ints(c.dim("trips", 4, 2) if count == "varies" else count)
    condition = None if cond is None else c.parameter(cond, dtype="bool")
    return c.call(trips, condition, *initial, body=body, outputs=len(outputs))


def _accumulating(c: Context, step: str, carried: int = 1, outputs: int = 2) -> Call:
    t = typed(c.dtype, 1)
    nodes = ["again = Identity(going)", f"a2 = {step}", "y = Identity(a2)"]
    body = subgraph(["int64 i", "bool going", f"{t} a"], ["bool again", f"{t} a2", f"{t} y"], nodes)
    initial = [c.tensor("3") for _ in range(carried)]
    return c.call(c.ints(3), c.parameter(True, dtype="bool"), *initial, body=body, outputs=outputs)


@loop.invalid("arity", "the body must have an input for each carried value", shown_by="node")
def loop_arity(c: Context, broken: bool) -> Call:
    return _accumulating(c, "Add(a, a)", 1 + broken)


@loop.invalid("scan_dims", "a scan output must keep its dims", shown_by="data", spec="Loop, attribute body")
def loop_scan_dims(c: Context, broken: bool) -> Call:
    return _accumulating(c, "Concat<axis = 0>(a, a)" if broken else "Add(a, a)")


@loop.invalid("node_outputs", "the body must have an output for each of the node's", shown_by="node")
def loop_node_outputs(c: Context, broken: bool) -> Call:
    return _accumulating(c, "Add(a, a)", outputs=3 if broken else 2)


def _scan(
    *inputs: np.ndarray,
    body: onnx.GraphProto,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (0, 0),
    scan_input_directions: Sequence[int] = (0, 0),
    scan_output_axes: Sequence[int] = (0, 0),
    scan_output_directions: Sequence[int] = (0, 0),
) -> tuple[np.ndarray, ...]:
    state, emitted = list(inputs[:-num_scan_inputs]), []
    ways = zip(inputs[-num_scan_inputs:], scan_input_axes, scan_input_directions, strict=False)
    for elements in zip(*(np.moveaxis(x, axis, 0)[:: -1 if back else 1] for x, axis, back in ways), strict=True):
        results = evaluate(body, [*state, *elements])
        state = results[: len(state)]
        emitted.append(results[len(state) :])
    columns = zip(zip(*emitted, strict=True), scan_output_axes, scan_output_directions, strict=False)
    return (*state, *(np.stack(values[:: -1 if back else 1], axis) for values, axis, back in columns))


def _scan_any(*inputs: Any, version: int, directions: Sequence[int] = (0, 0), **attributes: Any) -> tuple[Any, ...]:
    if version > 8:
        return _scan(*inputs, **attributes)
    lengths, *inputs8 = inputs
    states, (batch, longest) = len(inputs8) - attributes["num_scan_inputs"], inputs8[-1].shape[:2]
    rows = []
    for row, length in enumerate([longest] * batch if lengths is None else lengths):
        own = [x[row, ...] if index < states else x[row, :length] for index, x in enumerate(inputs8)]
        results = _scan(*own, scan_input_directions=directions, **attributes)
        rows.append([*results[:states], *(np.resize(y, (longest, *y.shape[1:])) for y in results[states:])])
    return tuple(np.stack(column) for column in zip(*rows, strict=True))


def _scan_body(c: Context, form: str, element: Sequence[int]) -> tuple[int, int, onnx.GraphProto]:
    """The numbers of states and of scan inputs, and the body."""
    t = typed(c.dtype, element if form == "declared_dims" else len(element))
    step = "s2 = Sub(x, s)" if can_add(c) else "s2 = Identity(x)"
    states, inputs, outputs, nodes = {
        "no_state": (0, "x", "y", ["y = Add(x, x)"]),
        "no_scan_output": (1, "s x", "s2", [step]),
        "two_of_each": (2, "s r x w", "s2 r2 y z", [step, "r2 = Add(s, w)", "y = Sub(x, w)", "z = Identity(r)"]),
    }.get(form, (1, "s x", "s2 y", [step, "y = Identity(s)"]))
    results = [f"{t} {name}" for name in outputs.split()]
    if form == "reducing":
        c.require(element)
        results[-1], nodes = f"{typed(c.dtype, 0)} y", [step, "y = ReduceSum<keepdims = 0>(s2)"]
    return states, len(inputs.split()) - states, subgraph([f"{t} {name}" for name in inputs.split()], results, nodes)


@sparing_operator(
    "Scan",
    _scan_any,
    dtype_of="V",
    form=_labels("one_of_each two_of_each no_state no_scan_output reducing declared_dims"),
    element={"rank2": "A B", "rank0": "", "rank1": "B"},
    axes={
        "axes_unset": (None, None),
        "input_axis1": (1, None),
        "output_axis1": (None, 1),
        "both_axes": (2, 1),
        "negative_axes": (-1, -1),
    },
    directions={
        "forward": (None, None),
        "reverse_input": (1, None),
        "reverse_output": (None, 1),
        "reverse_both": (1, 1),
    },
    steps=_labels("several_steps one_step sequence_lens"),
)
def scan(c: Context, form: str, element: str, axes: Any, directions: Any, steps: str) -> Call:
    length, shape = 1 if steps == "one_step" else c.shape("D")[0], c.shape(element)
    states, scanned, body = _scan_body(c, form, shape)
    emitted = len(body.output) - states
    c.require(emitted or (axes[1] is None and directions[1] is None))
    c.require((axes[0] or 0) <= len(shape) and (axes[1] or 0) <= (0 if form == "reducing" else len(shape)))
    c.require(c.version >= 11 or -1 not in axes)

    def flags(first: int | None, count: int) -> list[int] | None:
        """A second input or output keeps the default, so that mixing them up shows."""
        return None if first is None else [first, 0][:count]

    named = {
        "scan_input_axes": flags(axes[0], scanned),
        "scan_output_axes": flags(axes[1], emitted),
        "directions" if c.version == 8 else "scan_input_directions": flags(directions[0], scanned),
        "scan_output_directions": flags(directions[1], emitted),
    }
    batch = (3,) if c.version == 8 else ()
    inputs: list[Operand | None] = [c.tensor((*batch, *shape)) for _ in range(states)]
    for axis in flags(axes[0] or 0, scanned) or ():
        at = axis % (len(shape) + 1)
        inputs.append(c.tensor((*batch, *shape[:at], length, *shape[at:])))
    leeway = {}
    if steps == "sequence_lens":
        c.require(c.version == 8)
        inputs.insert(0, c.parameter([min(2, length), length, 1], dtype="i64"))
        leeway = dict.fromkeys(range(states, states + emitted), Unspecified("the padding is undefined"))
    elif c.version == 8:
        inputs.insert(0, None)
    return c.call(*inputs, body=body, num_scan_inputs=scanned, outputs=len(body.output), leeway=leeway, **named)


@scan.invalid("lengths", "all scan inputs must have the same length", shown_by="shape")
def scan_lengths(c: Context, broken: bool) -> Call:
    c.require(c.version > 8)
    inputs = map(c.tensor, ("3", "3", "4 3", "5 3" if broken else "4 3"))
    return c.call(*inputs, body=_scan_body(c, "two_of_each", [3])[2], num_scan_inputs=2, outputs=4)


@scan.invalid("axis", "a scan axis must be within the rank", shown_by="node")
def scan_axis(c: Context, broken: bool) -> Call:
    body = _scan_body(c, "no_state", [3])[2]
    return c.call(c.tensor("3 3"), body=body, num_scan_inputs=1, scan_input_axes=[2 if broken else 1])


def _stateless_scan(c: Context, num_scan_inputs: int = 1, **attributes: Any) -> Call:
    c.require(c.version > 8)
    return c.call(
        c.tensor("3 3"), body=_scan_body(c, "no_state", [3])[2], num_scan_inputs=num_scan_inputs, **attributes
    )


@scan.invalid("input_count", "num_scan_inputs cannot exceed the number of inputs", shown_by="node")
def scan_input_count(c: Context, broken: bool) -> Call:
    return _stateless_scan(c, num_scan_inputs=2 if broken else 1)


@scan.invalid("input_axes_length", "scan_input_axes needs one value per scan input", shown_by="node")
def scan_input_axes_length(c: Context, broken: bool) -> Call:
    return _stateless_scan(c, scan_input_axes=[0, 0] if broken else [0])


@scan.invalid("output_axes_length", "scan_output_axes needs one value per scan output", shown_by="node")
def scan_output_axes_length(c: Context, broken: bool) -> Call:
    return _stateless_scan(c, scan_output_axes=[0, 0] if broken else [0])


@scan.invalid("output_axis", "a scan axis must be within the rank", shown_by="node")
def scan_output_axis(c: Context, broken: bool) -> Call:
    return _stateless_scan(c, scan_output_axes=[2 if broken else 1])
