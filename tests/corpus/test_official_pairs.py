"""The pr tier holds each two attribute values that ONNX's own node tests hold, so that nobody needs both as a gate."""

import itertools

import onnx

from conformance.authoring.operators.schemas import in_force
from conformance.core.graph.walk import attributes_of
from conformance.corpus.selection import entries_of, families_of
from conformance.results.traits import schema_in


def settings(node, model):
    """Returns the attributes that are not at their default. Only those that name a mode come with their value."""
    schema, found = schema_in(model, node.op_type), set()
    for name, value in attributes_of(node).items():
        default = schema.attributes[name].default_value
        if (name == "axis" and not default.type) or value != (
            onnx.helper.get_attribute_value(default) if default.type else 0
        ):
            found.add((name, value if isinstance(value, bytes) or name.endswith("mode") else ""))
    return found


def pairs_in(cases):
    for case in cases:
        for node in case.model.graph.node if not case.invalid else ():
            if node.op_type in in_force() and len(node.attribute) > 1:
                held = sorted(settings(node, case.model), key=str)
                yield from ((node.op_type, *pair) for pair in itertools.combinations(held, 2))


def test_the_pr_tier_holds_each_pair_of_the_official_tests():
    official = (entry.build() for entry in entries_of(families_of("official")["official"], "full"))
    wanted = set(pairs_in(case for case in official if len(case.model.graph.node) == 1))
    families = (families_of(None)[name] for name in {operator for operator, *_ in wanted})
    held = set(pairs_in(entry.build() for family in families for entry in entries_of(family, "pr")))
    assert ("Conv", ("auto_pad", b"SAME_UPPER"), ("dilations", "")) in held
    assert len(wanted) > 100
    assert sorted(wanted - held, key=str) == []
