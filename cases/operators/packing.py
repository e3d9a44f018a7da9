"""Codes packed into words, and GGUF blocks."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, element_type, operator

CODES: dict[str, dict[str, int]] = {
    "bits4": {"bits": 4},
    "bits3": {"bits": 3},
    "bits8": {"bits": 8},
    "ternary": {"radix": 3, "group_size": 5},
    "widegroups": {"radix": 7, "group_size": 22},
}
ROWS = {"rank2": ("A V", None), "rank1": ("V", 0), "inneraxis": ("A H 3", -2), "empty": ("A 0", None)}


def _grouping(bits: int = 0, radix: int = 0, group_size: int = 1) -> tuple[int, int, int]:
    """The radix, the codes per group and the bits per group."""
    radix = radix or 1 << bits
    return radix, group_size, (radix**group_size - 1).bit_length()


def _regroup(digits: np.ndarray, base: int, size: int, new_base: int, new_size: int) -> np.ndarray:
    """Each run of `size` digits along the last axis as `new_size` digits in another base, lowest first."""
    *rows, length = digits.shape
    count = -(-length // size)
    padded = np.zeros((*rows, count * size), np.int64)
    padded[..., :length] = digits
    numbers = (padded.reshape(*rows, count, size) * base ** np.arange(size)).sum(-1, keepdims=True)
    return np.asarray(numbers // new_base ** np.arange(new_size) % new_base).reshape(*rows, count * new_size)


def _pack(x: np.ndarray, axis: int = -1, output_type: int = 2, **codes: int) -> np.ndarray:
    radix, size, width = _grouping(**codes)
    word = 8 if output_type == element_type("u8") else 32
    stream = _regroup(np.moveaxis(x, axis, -1), radix, size, 2, width)
    return np.moveaxis(_regroup(stream, 2, word, 1 << word, 1), -1, axis)


def _unpack(x: np.ndarray, count: np.ndarray, axis: int = -1, **codes: int) -> np.ndarray:
    radix, size, width = _grouping(**codes)
    stream = _regroup(np.moveaxis(x, axis, -1), 1 << 8 * x.itemsize, 1, 2, 8 * x.itemsize)
    return np.moveaxis(_regroup(stream, 2, width, radix, size)[..., : int(count)], -1, axis)


@operator("Pack", _pack, codes=CODES, rows=ROWS, storage={"bytes": None, "words": element_type("u32")})
def pack(c: Context, codes: dict[str, Any], rows: tuple[str, int | None], storage: int | None) -> Call:
    return c.call(c.tensor(rows[0], 0, _grouping(**codes)[0] - 1), axis=rows[1], output_type=storage, **codes)


@pack.invalid("bits", "bits must be from 1 to 8", shown_by="node")
def pack_bits(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), bits=9 if broken else 8)


@pack.invalid("axis", "axis must be from -r to r-1", shown_by="node")
def pack_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), bits=4, axis=2 if broken else 1)


@pack.invalid("radix", "radix must be from 2 to 256", shown_by="node")
def pack_radix(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), radix=257 if broken else 256, group_size=1)


@pack.invalid("zero_group", "group_size must be positive", shown_by="node")
def pack_zero_group(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), radix=10, group_size=0 if broken else 1)


@pack.invalid("group_overflow", "a group must fit into a positive int64", shown_by="node")
def pack_group_overflow(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), radix=10, group_size=19 if broken else 18)


@pack.invalid("storage_type", "output_type must be UINT8 or UINT32", shown_by="node")
def pack_storage_type(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), bits=4, output_type=element_type("u16" if broken else "u32"))


@operator("Unpack", _unpack, codes=CODES, rows=ROWS)
def unpack(c: Context, codes: dict[str, Any], rows: tuple[str, int | None]) -> Call:
    shape, axis = rows
    values = c.draw.array(c.shape(shape), "u8", 0, _grouping(**codes)[0] - 1)
    along = -1 if axis is None else axis
    words = _pack(values, along, element_type(c.dtype), **codes)
    return c.call(c.data(words), c.ints(values.shape[along]), axis=axis, **codes)


@unpack.invalid("spelling", "bits excludes radix and group_size", shown_by="node")
def unpack_spelling(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints(6), radix=16, group_size=1, bits=4 if broken else None)


@unpack.invalid("count_rank", "count must be a scalar", shown_by="node")
def unpack_count_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints([6, 6] if broken else 6), bits=4)


@unpack.invalid("word_count", "the axis must have the words that count needs", shown_by="value")
def unpack_word_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints(7 if broken else 6), bits=4)


def _fields(data: np.ndarray, bits: int, lanes: int) -> np.ndarray:
    """From each run of `lanes` bytes, the lowest field of every byte, then the next field, and so on."""
    fields = data.reshape(-1, 1, lanes).astype(np.int64) >> np.arange(0, 8, bits)[:, None]
    return np.asarray(fields % (1 << bits)).ravel()


def _five_bits(block: np.void) -> np.ndarray:
    return np.asarray(_fields(block["q"], 4, 16) + 16 * _fields(block["high"], 1, 1))


def _q2_k(block: np.void) -> np.ndarray:
    minima, scales = np.divmod(block["high"].repeat(16), 16)
    return np.asarray(block["d"] * scales * _fields(block["q"], 2, 32) - block["m"] * minima)


_LEVELS = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113])
_FOUR_BIT_FLOATS = np.outer([1, -1], [0, 0.5, 1, 1.5, 2, 3, 4, 6]).ravel()
# By format: the values per block, the block's fields, and their meaning. `d` and `m` are floats.
BLOCKS: dict[str, tuple[int, str, Callable[[Any], np.ndarray]]] = {
    "q4_0": (32, "d:f2 q:16u1", lambda b: b["d"] * (_fields(b["q"], 4, 16) - 8)),
    "q4_1": (32, "d:f2 m:f2 q:16u1", lambda b: b["d"] * _fields(b["q"], 4, 16) + b["m"]),
    "q5_0": (32, "d:f2 high:4u1 q:16u1", lambda b: b["d"] * (_five_bits(b) - 16)),
    "q5_1": (32, "d:f2 m:f2 high:4u1 q:16u1", lambda b: b["d"] * _five_bits(b) + b["m"]),
    "q8_0": (32, "d:f2 q:32i1", lambda b: b["d"] * b["q"]),
    "q8_1": (32, "d:f2 m:f2 q:32i1", lambda b: b["d"] * b["q"]),
    "q8_k": (256, "d:f4 q:256i1 sums:32u1", lambda b: b["d"] * b["q"]),
    "q2_k": (256, "high:16u1 q:64u1 d:f2 m:f2", _q2_k),
    "iq4_nl": (32, "d:f2 q:16u1", lambda b: b["d"] * _LEVELS[_fields(b["q"], 4, 16)]),
    "tq2_0": (256, "q:64u1 d:f2", lambda b: b["d"] * (_fields(b["q"], 2, 32) - 1)),
    "q1_0": (128, "d:f2 q:16u1", lambda b: b["d"] * (2 * _fields(b["q"], 1, 1) - 1)),
    "q2_0": (64, "d:f2 q:16u1", lambda b: b["d"] * (_fields(b["q"], 2, 1) - 1)),
    "mxfp4": (32, "e:u1 q:16u1", lambda b: 2.0 ** (int(b["e"]) - 127) * _FOUR_BIT_FLOATS[_fields(b["q"], 4, 16)]),
}


def _record(name: str) -> np.dtype:
    fields = [field.split(":") for field in BLOCKS[name][1].split()]
    return np.dtype([(field, f"<{kind}") for field, kind in fields])


def _dequantize_packed(x: np.ndarray, format: str, shape: list[int], **_: int) -> np.ndarray:
    name = format.removeprefix("gguf:")
    record = _record(name)
    widened = [(field, "f8" if field in ("d", "m") else record[field]) for field in record.names or ()]
    return np.reshape([BLOCKS[name][2](block) for block in x.view(record).astype(widened)], shape)


@operator(
    "DequantizePacked",
    _dequantize_packed,
    name={name: name for name in [*BLOCKS, "iq4_nl_to_f16"]},
    rows={"rank2": [3], "rank1": [], "empty": [0]},
    result={"to_f32": None, "to_f16": "f16", "to_bf16": "bf16", "to_f64": "f64"},
)
def dequantize_packed(c: Context, name: str, rows: list[int], result: str | None) -> Call:
    c.require(name == "q4_0" or (rows == [3] and not result))  # neither depends on the format
    if name == "iq4_nl_to_f16":  # A format with a table of values may have a kernel for each type of result.
        name, result = "iq4_nl", "f16"
    record, count = _record(name), 2 * math.prod(rows)
    blocks = c.draw.array([count * record.itemsize], "u8", 0, 255).view(record)
    for field in ("d", "m"):
        if field in record.fields:  # type: ignore[operator]
            blocks[field] = c.draw.among([3 / 64, -5 / 128, 7 / 256], [count])
    if name == "mxfp4":
        blocks["e"] = c.draw.among([124, 127, 129], [count], "u8")
    return c.call(
        c.data(blocks.view(np.uint8)),
        format=f"gguf:{name}",
        shape=[*rows, 2 * BLOCKS[name][0]],
        output_dtype=result and element_type(result),
    )


@dequantize_packed.invalid("length", "x holds exactly the blocks of the shape", shown_by="shape")
def dequantize_packed_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor([19 if broken else 18], 0, 60), format="gguf:q4_0", shape=[32])


@dequantize_packed.invalid("format", "format must be a listed identifier", shown_by="node", spec="DequantizePacked")
def dequantize_packed_format(c: Context, broken: bool) -> Call:
    return c.call(c.tensor([18], 0, 60), format="gguf:Q4_0" if broken else "gguf:q4_0", shape=[32])


@dequantize_packed.invalid("result_type", "the output must have a float type", shown_by="node")
def dequantize_packed_result_type(c: Context, broken: bool) -> Call:
    return c.call(
        c.tensor([18], 0, 60), format="gguf:q4_0", shape=[32], output_dtype=element_type("i32" if broken else "f32")
    )


@dequantize_packed.invalid("partial_block", "the last dim must be a multiple of the block size", shown_by="node")
def dequantize_packed_partial_block(c: Context, broken: bool) -> Call:
    return c.call(c.tensor([18], 0, 60), format="gguf:q4_0", shape=[2, 16] if broken else [1, 32])


@dequantize_packed.invalid("input_rank", "the input must have rank 1", shown_by="node")
def dequantize_packed_input_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor([18, 1] if broken else [18], 0, 60), format="gguf:q4_0", shape=[32])


dequantize_packed.expand(later=["mxfp4", "iq4_nl_to_f16"])
