"""Scan: its axes and directions, and its numbers of states, inputs and outputs."""

from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import Form, example, invalid, table


def _decayed(state: np.ndarray, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last state and all states. Halving makes the order of the items matter."""
    states = [state]
    for item in items:
        states.append(states[-1] * 0.5 + item)
    return states[-1], np.stack(states)[1:]


def _along(dims: str = "A 4", steps: str = "B", **attributes: int) -> Form:
    """One state of shape `dims`, one input and one output. `attributes` go without their prefix `scan_`."""
    source, target = attributes.get("input_axes", 0), attributes.get("output_axes", 0)

    def stacked(axis: int) -> str:
        sizes = dims.split()
        sizes.insert(axis % (len(sizes) + 1), steps)
        return f"float[{','.join(sizes)}]"

    def statement(h: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        items = np.moveaxis(x, source, 0)
        last, states = _decayed(h, items[::-1] if attributes.get("input_directions") else items)
        return last, np.moveaxis(-(states[::-1] if attributes.get("output_directions") else states), 0, target)

    one = f"float[{','.join(dims.split())}]" if dims else "float"
    graph = f"""({one} h, {stacked(source)} x) => ({one} last, {stacked(target)} y) {{
        last, y = Scan(h, x) <num_scan_inputs = 1, {"".join(f"scan_{k} = [{v}], " for k, v in attributes.items())}
            body = step ({one} s, {one} e) => ({one} s1, {one} o) {{ t = Mul(s, 0.5)  s1 = Add(t, e)  o = Neg(s1) }}>
    }}"""
    return Form(graph, statement, since=11 if min(source, target) < 0 else 9)


def _zipped(length: str, **options: Any) -> Form:
    return Form(
        f"""(float[3] h, float[4,3] x, float[{length},3] w) => (float[3] last) {{
        last = Scan(h, x, w) <num_scan_inputs = 2, body = step (float[3] s, float[3] p, float[3] q) => (float[3] s1) {{
            t = Mul(p, q)  s1 = Add(s, t)
        }}>}}""",
        lambda h, x, w: h + (x * w).sum(0),
        **options,
    )


def _batched(lengths: str, backwards: int) -> Form:
    """Opset 8 has a batch axis. It leaves the rows past a sequence's length undefined, so only the state is read."""

    def statement(h: np.ndarray, x: np.ndarray, n: Any = (None,) * 3) -> np.ndarray:
        return np.stack([_decayed(h[b], x[b, : n[b]][:: -1 if backwards else 1])[0] for b in range(len(h))])

    return Form(
        f"""(float[2,4] h, float[2,B,4] x {", int64[2] n" if lengths == "n" else ""}) => (float[2,4] last) {{
        last = Scan({lengths}, h, x) <num_scan_inputs = 1, directions = [{backwards}],
            body = step (float[4] s, float[4] e) => (float[4] s1) {{ t = Mul(s, 0.5)  s1 = Add(t, e) }}>}}""",
        statement,
        {"n": ([3, 1], [2, 3])},
        since=8,
        until=8,
    )


FORMS = {
    "forward": _along(),
    "rank0": _along(""),
    "rank1": _along("4"),
    "unit_dims": _along("1 1"),
    "one_step": _along(steps="U"),
    "input_backward": _along(input_directions=1),
    "output_backward": _along(output_directions=1),
    "both_backward": _along(input_directions=1, output_directions=1),
    "rank0_backward": _along("", input_directions=1, output_directions=1),
    "input_axis1": _along(input_axes=1),
    "output_axis1": _along(output_axes=1),
    "both_axis1": _along(input_axes=1, output_axes=1),
    "input_axis2_backward": _along(input_axes=2, input_directions=1, output_axes=1),
    "output_axis2_backward": _along(input_axes=1, output_axes=2, output_directions=1),
    "negative_axes": _along(input_axes=-1, output_axes=-2),
    "output_axis_last": _along(output_axes=-1),
    "zip": _zipped("4"),
    "zip_lengths": _zipped("5", broken=invalid("all scan inputs must have one length", "import", "zip")),
    "map": Form(
        """(float[B,A] x) => (float[B,A] y, int32[B] k) {
        y, k = Scan(x) <num_scan_inputs = 1, body = step (float[A] e) => (float[A] o, int32 whole) {
            o = Relu(e)  m = ReduceMax<keepdims=0>(e)  whole = Cast<to=6>(m)
        }>}""",
        lambda x: (np.maximum(x, 0), np.trunc(x.max(1))),
    ),
    "bidirectional": Form(
        """(float[4] h, float[B,4] x) => (float[B,4] y, float[4,B] z) {
        l, r, y, z = Scan(h, h, x, x) <num_scan_inputs = 2, scan_input_directions = [0, 1],
            scan_output_directions = [0, 1], scan_output_axes = [0, 1],
            body = step (float[4] s, float[4] t, float[4] p, float[4] q)
                => (float[4] s1, float[4] t1, float[4] o, float[4] u) {
                s1 = Add(s, p)  t1 = Add(t, q)  o = Identity(s1)  u = Identity(t1)
        }>}""",
        lambda h, x: (h + x.cumsum(0), (h + x[::-1].cumsum(0))[::-1].T),
    ),
    "emits_old_state": Form(
        """(float[A] h, float[B,A] x) => (float[B,A] y) {
        last, y = Scan(h, x) <num_scan_inputs = 1, body = step (float[A] s, float[A] e) => (float[A] s1, float[A] o) {
            s1 = Identity(e)  o = Identity(s)
        }>}""",
        lambda h, x: np.concatenate([h[None], x[:-1]]),
    ),
    "counts": Form(
        """(float[B,A] x) => (int64 n, float[B,A] y) {
        n, y = Scan(1, x) <num_scan_inputs = 1, body = step (int64 k, float[A] e) => (int64 k1, float[A] o) {
            k1 = Add(k, 1)  f = Cast<to=1>(k)  o = Mul(e, f)
        }>}""",
        lambda x: (len(x) + 1, x * np.arange(1, len(x) + 1)[:, None]),
    ),
    "outer_scope": Form(
        """(float[A,4] h, float[B,A,3] x, float[3,4] w, float[4] bias) => (float[A,4] last, float[B,A,4] y) {
        b = Neg(bias)
        last, y = Scan(h, x) <num_scan_inputs = 1,
            body = step (float[A,4] s, float[A,3] e) => (float[A,4] s1, float[A,4] o) {
                m = MatMul(e, w)  t = Mul(s, 0.5)  s1 = Sum(m, t, b)  o = Identity(s1)
        }>}""",
        lambda h, x, w, bias: _decayed(h, x @ w - bias),
        fixed=["w"],
    ),
    "nested": Form(
        """(float[A,B] x) => (float total, float[A,B] y) {
        total, y = Scan(0.5, x) <num_scan_inputs = 1, body = rows (float s, float[B] row) => (float s1, float[B] o) {
            s1, o = Scan(s, row) <num_scan_inputs = 1, body = cells (float t, float e) => (float t1, float u) {
                t1 = Add(t, e)  u = Identity(t1)
            }>
        }>}""",
        lambda x: (0.5 + x.sum(), 0.5 + x.cumsum().reshape(x.shape)),
    ),
    "with_if": Form(
        """(float[B,A] x) => (float[B,A] y) {
        y = Scan(x) <num_scan_inputs = 1, body = step (float[A] e) => (float[A] o) {
            first = Gather(e, 0)  c = Greater(first, 0.0)
            o = If(c) <then_branch = t () => (float[A] p) { p = Add(e, e) },
                       else_branch = f () => (float[A] q) { q = Neg(e) }>
        }>}""",
        lambda x: np.where(x[:, :1] > 0, 2 * x, -x),
    ),
    "batch": _batched('""', 0),
    "batch_backward": _batched('""', 1),
    "batch_lengths": _batched("n", 0),
}


@family("models/scan", **table(FORMS, versions=(11, 16, 19, 21, 23, 24, 25)))
def scan(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, FORMS[form], shapes, opset, style)
