"""The operators of ai.onnx.ml that encode, select and scale features."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Within, as_dtype, is_float, operator

from ._sparing import sparing_operator

SHAPES = {"rank2": "B 4", "rank1": "4", "rank3": "A B 4"}
WORDS = ["cat", "Dog", "Zürich"]
NUMBERS = [7, -2, 300]
VECTOR_OR_ROW = {0: Within("the spec calls the output 1-D, and a row is in use too", squeeze=True)}


@sparing_operator(
    "ArrayFeatureExtractor",
    lambda x, indices: x[..., indices],
    indices={"repeated": [3, 0, 3], "one_index": [2]},
    shape={"rank2": "B 4", "rank3": "A B 4"},  # the spec does not give the result's rank for a vector
)
def array_feature_extractor(c: Context, indices: list[int], shape: str) -> Call:
    return c.call(c.tensor(shape), c.parameter(indices, dtype="i64"))


@array_feature_extractor.invalid("index", "an index must be within the last dim", shown_by="value")
def extractor_index(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), c.parameter([0, 4 if broken else 3], dtype="i64"))


@operator(
    "Binarizer", lambda x, threshold=0: x > threshold, threshold={"zero": None, "threshold2": 2, "negative": -1.5}
)
def binarizer(c: Context, threshold: float | None) -> Call:
    return c.call(c.among([-3, -2, -1, 0, 1, 2, 3], "B C"), threshold=threshold)


def _cast_map(items: dict[int, Any], cast_to: str = "TO_FLOAT", map_form: str = "DENSE", max_map: int = 1) -> Any:
    keys = sorted(items) if map_form == "DENSE" else range(max_map)
    convert = {"TO_FLOAT": float, "TO_INT64": int, "TO_STRING": str}[cast_to]
    return np.array([[convert(items.get(key, 0)) for key in keys]], object)


@operator(
    "CastMap",
    _cast_map,
    cast_to={"to_unset": None, "to_int64": "TO_INT64", "to_string": "TO_STRING"},
    sparse={"dense": False, "sparse": True},
)
def cast_map(c: Context, cast_to: str | None, sparse: bool) -> Call:
    # The spec gives no format for a float as text, and no padding for strings.
    c.require(cast_to != "TO_STRING" or (c.dtype == object and not sparse))
    items = dict(zip([4, 0, 2], map(str if c.dtype == object else float, NUMBERS), strict=True))
    packing: dict[str, Any] = {"map_form": "SPARSE", "max_map": 6} if sparse else {}
    return c.call(c.map(items, keys="i64"), cast_to=cast_to, leeway=VECTOR_OR_ROW, **packing)


@cast_map.invalid("form", "the form must be DENSE or SPARSE", shown_by="node")
def cast_map_form(c: Context, broken: bool) -> Call:
    return c.call(c.map({0: 1.5}, keys="i64"), map_form="PACKED" if broken else "DENSE", leeway=VECTOR_OR_ROW)


def _looked_up(x: np.ndarray, keys: Sequence[Any], values: Sequence[Any], default: Any) -> np.ndarray:
    """Keys are compared as text, so that NaN finds NaN. The last of equal keys wins."""
    table = dict(zip(map(str, np.array(keys, x.dtype).tolist()), values, strict=True))
    return np.array([table.get(str(key), default) for key in x.ravel().tolist()], object).reshape(x.shape)


def _categories(x: np.ndarray, cats_strings: Any, cats_int64s: Any, **default: Any) -> np.ndarray:
    keys, values = (cats_strings, cats_int64s) if x.dtype.kind == "O" else (cats_int64s, cats_strings)
    return _looked_up(x, keys, values, *default.values())


@operator("CategoryMapper", _categories, shape={"rank2": "B 4", "rank1": "E"})
def category_mapper(c: Context, shape: str) -> Call:
    if c.dtype == object:
        return c.call(c.among([*WORDS, "dog"], shape), cats_strings=WORDS, cats_int64s=NUMBERS, default_int64=-9)
    return c.call(c.among([*NUMBERS, 1], shape), cats_strings=WORDS, cats_int64s=NUMBERS, default_string="other")


@category_mapper.invalid("lengths", "both lists must have the same length", shown_by="node")
def mapper_lengths(c: Context, broken: bool) -> Call:
    numbers = NUMBERS[: 3 - broken]
    return c.call(c.data(NUMBERS, dtype="i64"), cats_strings=WORDS, cats_int64s=numbers, default_string="other")


def _vectorized(items: dict[Any, Any], **vocabularies: list[Any]) -> Any:
    (vocabulary,) = vocabularies.values()
    return np.array([[items.get(key, 0) for key in vocabulary]], object)


@operator("DictVectorizer", _vectorized, keys={"string_keys": "str", "int_keys": "i64"})
def dict_vectorizer(c: Context, keys: str) -> Call:
    c.require(c.dtype != as_dtype(keys))
    vocabulary: list[Any] = WORDS if keys == "str" else NUMBERS
    values = c.tensor("3", 1, 9).value.tolist()
    present = (2, 0, 1) if c.dtype == object else (2, 0)  # the spec has no zero for strings
    name = "string_vocabulary" if keys == "str" else "int64_vocabulary"
    named: dict[str, Any] = {name: vocabulary}
    return c.call(c.map({vocabulary[at]: values[at] for at in present}, keys=keys), leeway=VECTOR_OR_ROW, **named)


@sparing_operator(
    "FeatureVectorizer",
    lambda *inputs, inputdimensions: np.hstack([np.atleast_2d(x) for x in inputs], dtype=np.float32),
    shapes_of={"three": ("B 2", "B 1", "B 4"), "single": ("B 4",), "vectors": ("2", "3")},
)
def feature_vectorizer(c: Context, shapes_of: Sequence[str]) -> Call:
    return c.call(*map(c.tensor, shapes_of), inputdimensions=[c.shape(shape)[-1] for shape in shapes_of])


def _imputed(x: np.ndarray, *, dtype: np.dtype, **attributes: Any) -> np.ndarray:
    kind = "float" if is_float(x.dtype) else "int64"
    replaced = attributes.get(f"replaced_value_{kind}", 0)
    missing = np.isnan(x) if np.isnan(replaced) else x == replaced
    return np.where(missing, attributes[f"imputed_value_{kind}s"], x).astype(dtype)


@sparing_operator(
    "Imputer",
    _imputed,
    dtypes=("f32", "i64"),
    replaced={"zero": None, "minus1": -1, "nan": np.nan},
    form={"per_feature": ("B 4", [11, 12, 13, 14]), "shared": ("A B 4", [11])},
)
def imputer(c: Context, replaced: float | None, form: tuple[str, list[int]]) -> Call:
    shape, imputed = form
    c.require(is_float(c.dtype) or replaced is not np.nan)
    kind = "float" if is_float(c.dtype) else "int64"
    named: dict[str, Any] = {f"replaced_value_{kind}": replaced, f"imputed_value_{kind}s": imputed}
    return c.call(c.among([replaced or 0, 0, -1, 5], shape), **named)


@imputer.invalid("both", "only one list of imputed values may be set", shown_by="node")
def imputer_both(c: Context, broken: bool) -> Call:
    return c.call(c.among([0, 2], "2 3"), imputed_value_floats=[1], imputed_value_int64s=[1] if broken else None)


def _encoded(x: np.ndarray, classes_strings: Any = None, **attributes: Any) -> np.ndarray:
    if classes_strings:
        return _categories(x, classes_strings, range(len(classes_strings)), **attributes)
    given = {name.split("_")[0]: np.array(value, object).ravel().tolist() for name, value in attributes.items()}
    usual = {str: "_Unused", int: -1, float: -0.0}[type(given["values"][0])]
    return _looked_up(x, given["keys"], given["values"], given.get("default", [usual])[0])


_LISTS = {as_dtype("f32"): "float", as_dtype("i64"): "int64", as_dtype("str"): "string"}


def _labels(dtype: np.dtype) -> np.ndarray:
    """Three labels, and one for what is not among them."""
    return np.array(
        [*WORDS, "dog"] if dtype.kind == "O" else [7.5, -2, 300, 9] if is_float(dtype) else [*NUMBERS, 9], dtype
    )


@sparing_operator(
    "LabelEncoder",
    _encoded,
    dtypes=("f32", "str"),
    default={"with_default": True, "no_default": False},
    form={name: name for name in ("lists", "tensors", "nan_key", "repeated_key", "listed_keys")},
)
def label_encoder(c: Context, default: bool, form: str) -> Call:
    result = c.type("T2", "str" if c.dtype == np.int64 else "i64")
    keys, values = _labels(c.dtype), _labels(result)[[2, 0, 1, 3]]
    named: dict[str, Any] = {}
    if c.version == 1:
        c.require(default and form == "lists" and result != c.dtype)
        named = {"classes_strings": WORDS, f"default_{_LISTS[result]}": values[3]}
        return c.call(c.among(keys.tolist() if c.dtype == object else [0, 1, 2, 3], "B 4"), **named)
    if form == "nan_key":
        c.require(is_float(c.dtype) and result in _LISTS)
        keys[1] = np.nan
    elif form == "repeated_key":
        c.require(c.version >= 4)
        keys[2] = keys[0]
    c.require(form != "listed_keys" or c.dtype == object)
    for role, array in {"keys": keys[:3], "values": values[:3], "default": values[3:]}.items():
        if role == "default" and not default:
            continue
        if form == "tensors" or (form == "listed_keys" and role != "keys") or array.dtype not in _LISTS:
            c.require(c.version >= 4)
            named[f"{role}_tensor"] = array
        elif role == "default":
            named[f"default_{_LISTS[array.dtype]}"] = array.item()
        else:
            named[f"{role}_{_LISTS[array.dtype]}s"] = array.tolist()
    return c.call(c.among(keys.tolist(), "B 4"), **named)


@label_encoder.invalid("lengths", "keys and values must have the same length", shown_by="node")
def encoder_lengths(c: Context, broken: bool) -> Call:
    return c.call(c.data(NUMBERS, dtype="i64"), keys_int64s=NUMBERS, values_int64s=[1, 2] if broken else [1, 2, 3])


def _encoder_with_default(c: Context, default: np.ndarray) -> Call:
    x = c.data([*NUMBERS, 1], dtype="i64")
    return c.call(x, keys_int64s=NUMBERS, values_int64s=[1, 2, 3], default_tensor=default)


@label_encoder.invalid("key_type", "the keys must have the input's type", shown_by="node")
def encoder_key_type(c: Context, broken: bool) -> Call:
    return c.call(c.data(NUMBERS, dtype="f32" if broken else "i64"), keys_int64s=NUMBERS, values_int64s=[1, 2, 3])


@label_encoder.invalid("default_type", "the default must have the type of the values", shown_by="node")
def encoder_default_type(c: Context, broken: bool) -> Call:
    return _encoder_with_default(c, np.array([9], np.float32 if broken else np.int64))


@label_encoder.invalid("default_size", "the default must have one element", shown_by="node")
def encoder_default_size(c: Context, broken: bool) -> Call:
    return _encoder_with_default(c, np.array([9, 8] if broken else [9], np.int64))


def _normalized(x: np.ndarray, norm: str = "MAX") -> np.ndarray:
    divisor = {"MAX": x.max(-1), "L1": abs(x).sum(-1), "L2": np.sqrt((x * x).sum(-1))}[norm][..., None]
    return (x / np.where(divisor == 0, 1, divisor)).astype(np.float32)


@sparing_operator(
    "Normalizer",
    _normalized,
    norm={"norm_unset": None, "l1": "L1", "l2": "L2"},
    values={name: name for name in ("positive", "mixed_signs", "zero_row")},
    shape={"rank2": "B C", "rank1": "E"},
)
def normalizer(c: Context, norm: str | None, values: str, shape: str) -> Call:
    x = c.tensor(shape, 1, 4)
    if values == "mixed_signs":
        x.value[..., 0] *= -5
    elif values == "zero_row":
        np.atleast_2d(x.value)[0] = 0
    return c.call(x, norm=norm)


@normalizer.invalid("norm", "the norm must be MAX, L1 or L2", shown_by="node")
def normalizer_norm(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), norm="L3" if broken else "L2")


def _one_hot(x: np.ndarray, cats_int64s: Any = None, cats_strings: Any = None, zeros: int = 1) -> np.ndarray:
    return (x if cats_strings else x.astype(np.int64))[..., None] == np.array(cats_strings or cats_int64s, object)


@sparing_operator(
    "OneHotEncoder",
    _one_hot,
    dtypes=("f32", "str"),
    zeros={"zeros_unset": None, "zeros0": 0},
    shape={"rank2": "B 2", "rank1": "E"},
)
def one_hot_encoder(c: Context, zeros: int | None, shape: str) -> Call:
    x = c.among(_labels(c.dtype)[: 3 if zeros == 0 else 4].tolist(), shape)
    return (
        c.call(x, cats_strings=WORDS, zeros=zeros) if c.dtype == object else c.call(x, cats_int64s=NUMBERS, zeros=zeros)
    )


@one_hot_encoder.invalid("unknown", "with zeros=0 an unknown category must fail", shown_by="data")
def one_hot_unknown(c: Context, broken: bool) -> Call:
    return c.call(c.data([7, 9 if broken else -2], dtype="i64"), cats_int64s=NUMBERS, zeros=0)


@one_hot_encoder.invalid("two_lists", "only one list of categories may be set", shown_by="node")
def one_hot_two_lists(c: Context, broken: bool) -> Call:
    return c.call(c.data([7, -2], dtype="i64"), cats_int64s=NUMBERS, cats_strings=WORDS if broken else None)


@sparing_operator(
    "Scaler",
    lambda x, offset, scale: np.float32((x - offset) * scale),
    count={"per_feature": 4, "shared": 1},
    shape=SHAPES,
)
def scaler(c: Context, count: int, shape: str) -> Call:
    c.require(count == 1 or len(c.shape(shape)) < 3)
    return c.call(c.tensor(shape), offset=c.draw.array([count]), scale=c.draw.array([count], "f32", 0.5, 2))


@scaler.invalid("lengths", "scale and offset must have the same length", shown_by="node")
def scaler_lengths(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), offset=[1, 2, 3], scale=[2, 3] if broken else [2, 3, 4])


def _zipped(x: np.ndarray, **labels: list[Any]) -> list[dict[Any, float]]:
    (keys,) = labels.values()
    return [dict(zip(keys, row, strict=True)) for row in x.tolist()]


@operator(
    "ZipMap", _zipped, keys={"int_keys": {"classlabels_int64s": NUMBERS}, "string_keys": {"classlabels_strings": WORDS}}
)
def zip_map(c: Context, keys: dict[str, Any]) -> Call:
    return c.call(c.tensor("C 3"), **keys)


@zip_map.invalid("columns", "there must be as many columns as keys", shown_by="shape")
def zip_map_columns(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4" if broken else "2 3"), classlabels_int64s=NUMBERS)


@zip_map.invalid("input_rank", "the input must have rank 1 or 2", shown_by="node")
def zip_map_input_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 1 3" if broken else "2 3"), classlabels_int64s=NUMBERS)


label_encoder.expand(later=["listed_keys"])
