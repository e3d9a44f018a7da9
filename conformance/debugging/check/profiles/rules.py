"""A profile's rules, as its file in `data/` states them, and the nodes that break them."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import onnx

from conformance.core.errors import unknown
from conformance.debugging.check.profiles.facts import Facts
from conformance.debugging.check.profiles.patterns import PATTERNS
from conformance.debugging.check.profiles.static_view import StaticView, label, operator

_DATA = Path(__file__).with_name("data")
UNLISTED = "unlisted"
"""An operator breaks this rule by not being in the profile."""

Test = Sequence[Any] | Mapping[str, Any]
"""A test lists the values that a fact may have, or is a table of `min`, `max`, `above` and `not`."""


@dataclass(frozen=True)
class Rule:
    name: str
    ops: Sequence[str]
    why: str
    cure: str
    source: str
    need: Mapping[str, Test] = field(default_factory=dict)
    """Each fact must pass its test. A rule without any refuses the operator outright."""
    when: Mapping[str, Test] = field(default_factory=dict)
    fix: str = ""
    """This names the rewrite that cures a breach."""


@dataclass(frozen=True)
class Profile:
    name: str
    title: str
    operators: frozenset[str]
    fused: Sequence[str]
    """Each of these patterns becomes one layer, so that no rule applies to its nodes."""
    rules: Sequence[Rule]


@dataclass(frozen=True)
class Flag:
    node: str
    """This is the node's name, or else that of its first output."""
    op_type: str
    rule: str
    why: str
    cure: str
    source: str


def names() -> list[str]:
    found = [path.stem for path in _DATA.glob("[!_]*.toml")]
    return sorted(found, key=lambda name: (len(name), name))


def _read(name: str) -> dict[str, Any]:
    return tomllib.loads((_DATA / f"{name}.toml").read_text(encoding="utf-8"))


def load(name: str) -> Profile:
    if name not in names():
        raise unknown("profile", name, names())
    data = _read(name)
    tables = [*data["rule"], *(table for other in data.get("include", ()) for table in _read(other)["rule"])]
    rules = [Rule(**table | {"source": data["sources"][table["source"]]}) for table in tables]
    advice = "express it with supported operators, or leave it to the CPU"
    rules.append(Rule(UNLISTED, (), "the operator is not among the supported ones", advice, data["sources"]["table"]))
    return Profile(name, data["title"], frozenset(data["operators"].split()), data["fused"], rules)


def _holds(value: Any, test: Test) -> bool:
    if not isinstance(test, Mapping):
        return value in test
    if "not" in test:
        return value not in test["not"]
    if not isinstance(value, int | float):
        return False
    return test.get("min", value) <= value <= test.get("max", value) and ("above" not in test or value > test["above"])


def _breach(rule: Rule, facts: Facts) -> str | None:
    """Returns why the node breaks the rule, if it does."""
    if not all(facts[fact] is not None and _holds(facts[fact], test) for fact, test in rule.when.items()):
        return None
    failed = [fact for fact, test in rule.need.items() if facts[fact] is not None and not _holds(facts[fact], test)]
    found = ", ".join(f"{fact.replace('_', ' ')}: {facts[fact]}" for fact in failed)
    return f"{rule.why} ({found})" if failed else None if rule.need else rule.why


def breaches(graph: StaticView, profile: Profile) -> Iterator[tuple[onnx.NodeProto, Rule, str]]:
    groups = (PATTERNS[name](node, graph) for node in graph.proto.node for name in profile.fused)
    fused = {node.output[0] for group in groups for node in group}
    for node in graph.proto.node:
        name = operator(node)
        if name == "Constant" or not fused.isdisjoint(node.output):
            continue
        rules = [rule for rule in profile.rules if name in rule.ops]
        if not rules and name not in profile.operators:
            rules = [rule for rule in profile.rules if rule.name == UNLISTED]
        facts = Facts(node, graph)
        yield from ((node, rule, why) for rule in rules if (why := _breach(rule, facts)))


def flags(model: onnx.ModelProto, profile: Profile) -> list[Flag]:
    """Returns the flags in the graph's order. A node with a subgraph or a function is refused as a whole."""
    return [
        Flag(label(node), operator(node), rule.name, why, rule.cure, rule.source)
        for node, rule, why in breaches(StaticView(model), profile)
    ]
