"""Inputs of a subgraph that an optimizer merges or replaces with constants."""

import numpy as np

from conformance.authoring import Draw, Example, family, model


@family("models/scan_same_input", directions=("alike", "opposite"))
def scan_same_input(draw: Draw, directions: str) -> Example:
    """One tensor is scanned twice. The two inputs can be merged only if they run the same way."""
    backward = int(directions == "opposite")
    graph = f"""twice (float[4] first, float[3,4] x) => (float[4] last) {{
        last = Scan <num_scan_inputs = 2, scan_input_directions = [0, {backward}], body = step
            (float[4] total, float[4] a, float[4] b) => (float[4] next) {{ p = Mul(a, b)  next = Add(total, p) }}
        > (first, x, x)
    }}"""
    inputs = [{"first": draw.array([4]), "x": draw.array([3, 4])}]
    return Example(model(graph, 18), inputs, lambda first, x: first + (x * (x[::-1] if backward else x)).sum(0))


@family("models/branch_reads", outer=("empty", "folded"))
def branch_reads(draw: Draw, outer: str) -> Example:
    """Both branches read a tensor whose content is known beforehand: it is empty, or computed from a constant."""
    rows = 0 if outer == "empty" else 2
    k = draw.array([rows, 4])
    declared = ", float[0,4] k" if outer == "empty" else ""
    graph = f"""reads (bool flag, float[2,4] x{declared}) => (float[{2 + rows},4] y) {{
        known = Neg(k)
        y = If (flag) <
            then_branch = before () => (float[{2 + rows},4] a) {{ a = Concat <axis = 0> (known, x) }},
            else_branch = after () => (float[{2 + rows},4] b) {{ n = Neg(x)  b = Concat <axis = 0> (n, known) }}
        >
    }}"""
    fed, constants = ({"k": k}, {}) if outer == "empty" else ({}, {"k": k})
    inputs = [{"flag": np.array(flag), "x": draw.array([2, 4])} | fed for flag in (True, False)]
    return Example(model(graph, 18, constants), inputs, lambda flag, x, *_: np.vstack([-k, x] if flag else [-x, -k]))
