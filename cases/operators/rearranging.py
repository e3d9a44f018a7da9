"""Operators that permute or repeat the elements of one tensor."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context

from ._movement import movement, sizes


@movement(
    "Transpose",
    lambda data, perm=None: np.transpose(data, perm),
    every_dtype="wide",
    form={
        "cycle": ("A B C", [1, 2, 0]),
        "omitted": ("A B C", None),
        "omitted_rank0": ("", None),
        "omitted_rank4": ("A B C D", None),
        "rank1": ("B", [0]),
        "unchanged": ("A B C", [0, 1, 2]),
        "equal_dims": ("B B B", [2, 0, 1]),
        "channels_last": ("A B C D", [0, 2, 3, 1]),
        "channels_first": ("A B C D", [0, 3, 1, 2]),
        "ones": ("1 A 1 B", [3, 0, 2, 1]),
        "rank5": ("A B 1 C 2", [3, 0, 4, 2, 1]),
        "rank6": ("A 2 3 2 B 2", [0, 3, 4, 1, 5, 2]),
        "empty": ("A 0 C", [1, 2, 0]),
        "wide": ("V 19", [1, 0]),
    },
)
def transpose(c: Context, form: tuple[str, list[int] | None]) -> Call:
    return c.call(c.tensor(form[0]), perm=form[1])


@transpose.invalid("repeated", "perm must hold each axis exactly once", shown_by="node")
def transpose_repeated(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), perm=[1, 1 if broken else 2, 0])


@transpose.invalid("axis", "each value of perm must be less than the rank", shown_by="node")
def transpose_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), perm=[1, 2, 3 if broken else 0])


@transpose.invalid("length", "the length of perm must be the rank", shown_by="node")
def transpose_length(c: Context, broken: bool) -> Call:
    c.require(c.version >= 21)
    return c.call(c.tensor("2 3 4"), perm=[1, 0] if broken else [1, 0, 2])


@movement(
    "Expand",
    lambda data, shape: np.broadcast_to(data, np.broadcast_shapes(data.shape, tuple(shape))),
    every_dtype="wide",
    form={
        "inner": ("A 1 C", "A 3 C"),
        "unchanged": ("A B", "A B"),
        "ones_in_input": ("a B c", "A B C"),
        "ones_in_shape": ("A B C", "1 1 1"),
        "both_ways": ("A 1 C", "1 3 1"),
        "higher_rank": ("B 1", "2 3 1 4"),
        "leading_ones": ("A B", "1 1 1 1"),
        "lower_rank": ("A B 1", "4"),
        "lower_rank_both_ways": ("A 1 C", "3 1"),
        "equal_dims": ("B", "B B"),
        "scalar": ("", "A B"),
        "no_dims": ("A B", ""),
        "rank5": ("A 1 B 1 2", "1 2 1 3 2"),
        "to_empty": ("A 1", "1 0"),
        "empty": ("0 1 C", "1 3 1"),
        "wide": ("A 1", "1 67"),
    },
)
def expand(c: Context, form: tuple[str, str]) -> Call:
    return c.call(c.tensor(form[0]), c.ints(sizes(c, form[1])))


@expand.invalid("dims", "the input must broadcast against the shape", shown_by="shape")
def expand_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 2" if broken else "3 1"), c.ints([3, 4]))


@expand.invalid("smaller", "the shape must broadcast against the input", shown_by="value")
def expand_smaller(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 4"), c.ints([3, 2 if broken else 4]))


@expand.invalid("shape_rank", "the shape must have rank 1", shown_by="node", spec="Expand, input shape")
def expand_shape_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 1"), c.ints([[3, 4]] if broken else [3, 4]))


@movement(
    "Tile",
    lambda data, repeats: np.tile(data, tuple(repeats)),
    form={
        "two_axes": ("A B C", "2 1 3"),
        "once": ("A B", "1 1"),
        "middle": ("A B C", "1 2 1"),
        "ones": ("1 B 1", "2 1 4"),
        "varying": ("2 3", "A B"),
        "rank0": ("", ""),
        "rank1": ("B", "3"),
        "rank4": ("A B 2 3", "2 2 3 2"),
        "rank5": ("A 2 1 B 2", "1 2 3 1 2"),
        "zero_times": ("A B", "2 0"),
        "empty": ("A 0", "2 3"),
        "wide": ("A V", "1 2"),
    },
)
def tile(c: Context, form: tuple[str, str]) -> Call:
    return c.call(c.tensor(form[0]), c.ints(sizes(c, form[1])))


@tile.invalid("too_few", "repeats must have one value per axis", shown_by="node")
def tile_too_few(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints([2] if broken else [1, 2]))


@tile.invalid("too_many", "repeats must have one value per axis", shown_by="node")
def tile_too_many(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints([1, 1, 2] if broken else [1, 2]))


@tile.invalid("repeats_rank", "repeats must have rank 1", shown_by="node")
def tile_repeats_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints([[1, 2]] if broken else [1, 2]))


@tile.invalid("negative_repeats", "repeats cannot be negative", shown_by="value")
def tile_negative_repeats(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.ints([1, -2 if broken else 2]))


def _block_channels(channels: int, blocksize: int, mode: str) -> np.ndarray:
    """The deep tensor's channel for each channel of the wide one, row within a block and column within it."""
    channel, row, column = np.indices((channels, blocksize, blocksize))
    place = row * blocksize + column
    return place * channels + channel if mode == "DCR" else channel * blocksize**2 + place


def depth_to_space(x: np.ndarray, blocksize: int, mode: str = "DCR") -> np.ndarray:
    batch, depth, height, width = x.shape
    y = np.empty((batch, depth // blocksize**2, height * blocksize, width * blocksize), x.dtype)
    for (channel, row, column), deep in np.ndenumerate(_block_channels(y.shape[1], blocksize, mode)):
        y[:, channel, row::blocksize, column::blocksize] = x[:, deep]
    return y


def space_to_depth(x: np.ndarray, blocksize: int, mode: str = "DCR") -> np.ndarray:
    batch, channels, height, width = x.shape
    y = np.empty((batch, channels * blocksize**2, height // blocksize, width // blocksize), x.dtype)
    for (channel, row, column), deep in np.ndenumerate(_block_channels(channels, blocksize, mode)):
        y[:, deep] = x[:, channel, row::blocksize, column::blocksize]
    return y


# A shape has the channels of the wide tensor, and the height and width of the deep one.
BLOCKS: dict[str, Any] = {
    "shape": {
        "image": "A 3 B C",
        "one_channel": "A 1 B C",
        "empty": "0 2 B C",
    },
    "blocksize": {"block2": 2, "block1": 1, "block3": 3},
    "mode": {"unset": None, "dcr": "DCR", "crd": "CRD"},
}


@movement("DepthToSpace", depth_to_space, **BLOCKS)
def to_space(c: Context, shape: str, blocksize: int, mode: str | None) -> Call:
    return c.call(
        c.tensor(np.multiply(c.shape(shape), (1, blocksize**2, 1, 1)).tolist()), blocksize=blocksize, mode=mode
    )


@to_space.invalid("channels", "the channels must be a multiple of the block's area", shown_by="shape")
def to_space_channels(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 6 2 4" if broken else "1 8 2 4"), blocksize=2)


@to_space.invalid("rank", "the input must have rank 4", shown_by="node")
def to_space_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 8 3" if broken else "1 8 3 1"), blocksize=2)


@to_space.invalid("mode", "the mode must be DCR or CRD", shown_by="node", spec="DepthToSpace, mode")
def to_space_mode(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 8 2 3"), blocksize=2, mode="RDC" if broken else "DCR")


@to_space.invalid("zero_block", "blocksize must be positive", shown_by="node")
def to_space_zero_block(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 8 2 3"), blocksize=0 if broken else 2)


@movement("SpaceToDepth", space_to_depth, **BLOCKS)
def to_depth(c: Context, shape: str, blocksize: int, mode: str | None) -> Call:
    data = c.tensor(np.multiply(c.shape(shape), (1, 1, blocksize, blocksize)).tolist())
    return c.call(data, blocksize=blocksize, mode=mode)


@to_depth.invalid("height", "the height must be a multiple of the block size", shown_by="shape")
def to_depth_height(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 5 6" if broken else "1 2 4 6"), blocksize=2)


@to_depth.invalid("rank", "the input must have rank 4", shown_by="node")
def to_depth_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 4" if broken else "1 2 4 2"), blocksize=2)


@to_depth.invalid("width", "the width must be a multiple of the block size", shown_by="shape")
def to_depth_width(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 4 7" if broken else "1 2 4 6"), blocksize=2)


@to_depth.invalid("zero_block", "blocksize must be positive", shown_by="node")
def to_depth_zero_block(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 4 6"), blocksize=0 if broken else 2)


def reversed_prefixes(x: np.ndarray, lengths: np.ndarray, batch_axis: int = 1, time_axis: int = 0) -> np.ndarray:
    y = x.copy()
    source, target = (np.moveaxis(array, (batch_axis, time_axis), (0, 1)) for array in (x, y))
    for sample, length in enumerate(lengths):
        target[sample, :length] = source[sample, :length][::-1]
    return y


@movement(
    "ReverseSequence",
    reversed_prefixes,
    shape={"rank3": "B D 2", "rank2": "B D", "square": "D D 2", "empty": "B D 0"},
    axes={"unset": (None, None), "time_major": (1, 0), "batch_major": (0, 1)},
    lengths={"mixed": (-1, 2, 3, 1), "full": (-1,), "zero_length": (3, 0, -1)},  # -1 stands for all steps
)
def reverse_sequence(c: Context, shape: str, axes: tuple[int | None, int | None], lengths: tuple[int, ...]) -> Call:
    batch, steps, *rest = c.shape(shape)
    data = c.tensor([batch, steps, *rest] if axes[0] == 0 else [steps, batch, *rest])
    given = np.resize([steps if length < 0 else length for length in lengths], batch)
    c.require(given.max() <= steps)
    return c.call(data, c.ints(given), batch_axis=axes[0], time_axis=axes[1])


@reverse_sequence.invalid("lengths", "there must be one length per sample", shown_by="shape")
def reverse_sequence_lengths(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 3"), c.data([4, 2] if broken else [4, 2, 3], dtype="i64"))


@reverse_sequence.invalid("axis", "the time axis must be 0 or 1", shown_by="node", spec="ReverseSequence, time_axis")
def reverse_sequence_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 3"), c.ints([3, 2]), batch_axis=0, time_axis=2 if broken else 1)


@reverse_sequence.invalid("lengths_rank", "sequence_lens must have rank 1", shown_by="node")
def reverse_sequence_lengths_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 3"), c.ints([[4], [2], [3]] if broken else [4, 2, 3]))


transpose.expand(chained=[0], tuned=["wide"], empty_batch=True)
expand.expand(chained=[0])
tile.expand(chained=[0], empty_batch=True)
to_space.expand(empty_batch=True)
to_depth.expand(empty_batch=True)
reverse_sequence.expand(chained=[0])
