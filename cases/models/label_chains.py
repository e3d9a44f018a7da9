"""Two label encoders in a row, whose tables a runtime may merge into one."""

from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from conformance.authoring import Draw, Example, element_type, family, model

Table = dict[str, Any]
"""These are the attributes of one LabelEncoder."""

_FIRST: Table = {"keys_int64s": [0, 1, 2], "values_int64s": [7, 8, 9], "default_int64": 5}
_SECOND: Table = {"keys_int64s": [5, 7, 8], "values_int64s": [30, 10, 20], "default_int64": 40}
_FORMS: dict[str, tuple[Table, Table]] = {
    "integers": (_FIRST, _SECOND),
    "through_strings": (
        {"keys_int64s": [0, 1, 2], "values_strings": ["a", "b", "c"]},
        {"keys_strings": ["_Unused", "a", "b"], "values_int64s": [30, 10, 20]},
    ),
    "repeated_key": (_FIRST, _SECOND | {"keys_int64s": [7, 8, 7]}),
    "to_floats": (_FIRST, {"keys_int64s": [5, 7, 8], "values_floats": [0.5, 1.5, 2.5], "default_float": -1.5}),
    "values_as_tensor": (
        _FIRST,
        {"keys_int64s": [5, 7, 8], "values_tensor": np.array([30, 10, 20]), "default_tensor": np.array([40])},
    ),
}


def _encoded(labels: list[Any], table: Table) -> list[Any]:
    """Returns each label's value. Of two equal keys the last one counts."""
    given = {name.split("_")[0]: np.ravel(value).tolist() for name, value in table.items()}
    [default] = given.get("default", ["_Unused" if "values_strings" in table else -1])
    values = dict(zip(given["keys"], given["values"], strict=True))
    return [values.get(label, default) for label in labels]


def _attributes(table: Table) -> Table:
    return {name: numpy_helper.from_array(v) if isinstance(v, np.ndarray) else v for name, v in table.items()}


@family("models/label_chain", form=tuple(_FORMS))
def label_chain(draw: Draw, form: str) -> Example:
    """One label is unknown to the first table, and one of its values is unknown to the second."""
    first, second = _FORMS[form]
    dtype = np.float32 if "values_floats" in second else np.int64
    nodes = [
        helper.make_node("LabelEncoder", [source], [result], domain="ai.onnx.ml", **_attributes(table))
        for source, result, table in (("x", "between", first), ("between", "y", second))
    ]
    x, y = (helper.make_tensor_value_info(name, element_type(t), [8]) for name, t in (("x", np.int64), ("y", dtype)))
    return Example(
        model(helper.make_graph(nodes, "chain", [x], [y]), {"": 20, "ai.onnx.ml": 4}),
        [{"x": draw.among([0, 1, 2, 3], [8], "i64")}],
        lambda x: np.array(_encoded(_encoded(x.tolist(), first), second), dtype),
    )
