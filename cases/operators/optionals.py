"""Optional values."""

from onnx import helper

from conformance.authoring import Call, Context, Operand, element_type

from ._sparing import sparing_operator

CONTENTS = {"tensor": "A B", "scalar": "", "empty_tensor": "A 0", "sequence": ["A B", "C B"], "empty_sequence": []}
Content = str | list[str]


def _content(c: Context, content: Content) -> Operand:
    return c.tensor(content) if isinstance(content, str) else c.sequence([c.tensor(shape) for shape in content])


def _wrapped(c: Context, content: Content, form: str) -> Operand:
    c.require(form != "bare" or c.version >= 18)
    inner = _content(c, content)
    return inner if form == "bare" else c.optional(inner, empty=form == "none")


@sparing_operator(
    "Optional",
    lambda value=None, type=None: value,
    content=CONTENTS,
    form={"filled": "filled", "none": "none", "with_type": "with_type"},
)
def optional(c: Context, content: Content, form: str) -> Call:
    inner = _content(c, content)
    declared = inner.type or helper.make_tensor_type_proto(element_type(c.dtype), [None] * len(inner.shape))
    return c.call(*([] if form == "none" else [inner]), type=None if form == "filled" else declared)


@optional.invalid("untyped", "an Optional needs an input or a type", shown_by="node")
def optional_untyped(c: Context, broken: bool) -> Call:
    return c.call(type=None if broken else helper.make_tensor_type_proto(element_type(c.dtype), [None]))


# An empty optional gets no case: the spec calls that an error, and its behaviour undefined.
@sparing_operator(
    "OptionalGetElement", lambda value: value, content=CONTENTS, form={"filled": "filled", "bare": "bare"}
)
def optional_get_element(c: Context, content: Content, form: str) -> Call:
    return c.call(_wrapped(c, content, form))


@sparing_operator(
    "OptionalHasElement",
    lambda value=None: value is not None,
    content=CONTENTS,
    form={name: name for name in ("filled", "none", "bare", "no_input", "unnamed_input")},
)
def optional_has_element(c: Context, content: Content, form: str) -> Call:
    if form in ("no_input", "unnamed_input"):
        c.require(c.version >= 18 and content == CONTENTS["tensor"] and c.dtype == "float32")
        return c.call() if form == "no_input" else c.call(None)
    return c.call(_wrapped(c, content, form))


def _bare_before_18(c: Context, broken: bool) -> Call:
    c.require(c.version < 18)
    return c.call(c.tensor("2 3") if broken else c.optional(c.tensor("2 3")))


for _reader in (optional_get_element, optional_has_element):
    _reader.invalid("tensor", "before opset 18 the input must be an optional", shown_by="node")(_bare_before_18)
