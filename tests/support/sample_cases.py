"""A small source of definitions. Its ids sort in the order in which they run."""

import numpy as np

from conformance.authoring import Broken, Example, family, model


@family("sample/a-sum")
def two_outputs(draw):
    graph = "g (float[2,3] a, float[2,3] b) => (float[2,3] s, float[2,3] d) { s = Add(a, b)  d = Sub(a, b) }"
    inputs = {"a": draw.array([2, 3]), "b": draw.array([2, 3])}
    return Example(model(graph, 14), [inputs], lambda a, b: (a + b, a - b))


@family("sample/b-sequence")
def sequence(draw):
    graph = "g (float[N] items) => (seq(float[N]) s) { s = SequenceConstruct(items, items) }"
    return Example(model(graph, 14), [{"items": draw.array([n])} for n in (2, 3)], lambda items: [items, items])


@family("sample/c-concat", fault=("valid", "dims"))
def concat(draw, fault):
    graph = "g (float[2,3] p, float[2,W] q) => (float[4,3] y) { y = Concat<axis=0>(p, q) }"
    inputs = [{"p": draw.array([2, 3]), "q": draw.array([2, 3 if fault == "valid" else 4])}]
    broken = Broken("the other dims must be equal", "run", {"fault": "valid"}) if fault == "dims" else None
    return Example(model(graph, 14), inputs, lambda p, q: np.concatenate([p, q]), broken)
