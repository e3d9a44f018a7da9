"""The single faults that can be planted in the converter classes of TVM's ONNX frontend."""

import ast
import copy
from collections.abc import Collection, Iterator
from dataclasses import dataclass

KINDS = ("flipped comparison", "changed default", "off by one", "dropped check", "ignored attribute")
_NAMESAKES = ("Attention",)
"""The converters of these names are for operators of com.microsoft, and not for the standard ones."""
_FLIPPED = {ast.Lt: ast.GtE, ast.LtE: ast.Gt, ast.Gt: ast.LtE, ast.GtE: ast.Lt, ast.Eq: ast.NotEq, ast.NotEq: ast.Eq}


@dataclass(frozen=True)
class Fault:
    kind: str
    converter: str
    operators: tuple[str, ...]
    node: ast.expr | ast.stmt
    replacement: str

    def planted_in(self, source: str) -> str:
        lines, node = source.encode().splitlines(keepends=True), self.node
        assert node.end_lineno and node.end_col_offset
        before = b"".join(lines[: node.lineno - 1]) + lines[node.lineno - 1][: node.col_offset]
        after = lines[node.end_lineno - 1][node.end_col_offset :] + b"".join(lines[node.end_lineno :])
        return before.decode() + self.replacement + after.decode()

    def __str__(self) -> str:
        change = f"{ast.unparse(self.node)[:70]} -> {self.replacement[:70]}"
        return f"{self.converter}:{self.node.lineno} {self.kind}: {change}"


def _other(default: ast.expr) -> str | None:
    try:
        value = ast.literal_eval(default)
    except ValueError:
        return None
    if isinstance(value, bool):
        return repr(not value)
    if isinstance(value, int):
        return repr(1 - value if value in (0, 1) else value + 1)
    return repr(value * 2 or 0.5) if isinstance(value, float) else None


def _as_if_absent(node: ast.AST) -> str | None:
    """Returns what an expression that looks for an attribute gives when the attribute is not there."""
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "attr.get":
        return f"({ast.unparse(node.args[1])})" if len(node.args) == 2 else "None"
    if isinstance(node, ast.Compare) and ast.unparse(node.comparators[0]) == "attr":
        return repr(isinstance(node.ops[0], ast.NotIn))
    return None


def _changes(converter: ast.ClassDef) -> Iterator[tuple[str, ast.expr | ast.stmt, str]]:
    defaults = set()
    for node in ast.walk(converter):
        if isinstance(node, ast.Compare) and type(node.ops[0]) in _FLIPPED:
            flipped = copy.deepcopy(node)
            flipped.ops[0] = _FLIPPED[type(node.ops[0])]()
            yield "flipped comparison", node, f"({ast.unparse(flipped)})"
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "attr.get" and len(node.args) == 2:
            defaults.update(ast.walk(node.args[1]))
            if other := _other(node.args[1]):
                yield "changed default", node.args[1], other
        elif isinstance(node, ast.Constant) and type(node.value) is int and node not in defaults:
            yield "off by one", node, repr(node.value + 1)
        elif isinstance(node, ast.Raise | ast.Assert):
            yield "dropped check", node, "pass"
        if isinstance(node, ast.expr) and (absent := _as_if_absent(node)):
            yield "ignored attribute", node, absent


def faults_of(source: str, standard: Collection[str]) -> list[Fault]:
    """In the classes that convert a standard operator, and in their bases."""
    tree = ast.parse(source)
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    (table,) = (node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name == "_get_convert_map")
    mapping = next(node for node in ast.walk(table) if isinstance(node, ast.Dict))
    served: dict[str, list[str]] = {}
    for key, value in zip(mapping.keys, mapping.values, strict=True):
        operator, name = ast.literal_eval(key or ""), ast.unparse(value)
        while operator in standard and operator not in _NAMESAKES and name in classes and name != "OnnxOpConverter":
            served.setdefault(name, []).append(operator)
            name = ast.unparse(classes[name].bases[0])
    return [
        Fault(kind, name, tuple(operators), node, replacement)
        for name, operators in served.items()
        for kind, node, replacement in _changes(classes[name])
    ]
