"""Fourier transforms, windows and the mel matrix."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Unspecified, element_type, is_integer, operator

from ._sparing import sparing_operator

FLOATS = ("f32", "f64", "f16")
TRIANGLES = {0: Unspecified("the spec does not say how the triangles fall on the bins", 0, 1)}


def _complex(x: np.ndarray) -> np.ndarray:
    return x[..., 0] + (1j * x[..., 1] if x.shape[-1] == 2 else 0)


def _parts(z: np.ndarray) -> np.ndarray:
    return np.stack([z.real, z.imag], -1)


def _dft(
    x: np.ndarray, dft_length: Any = None, axis: Any = None, inverse: int = 0, onesided: int = 0, *, version: int
) -> np.ndarray:
    along = int((1 if version < 20 else -2) if axis is None else axis) % x.ndim
    length = None if dft_length is None else int(dft_length)
    if inverse and onesided:
        return np.fft.irfft(_complex(x), length, along)[..., None]
    transform: Any = np.fft.ifft if inverse else np.fft.rfft if onesided else np.fft.fft
    return _parts(transform(_complex(x), length, along))


@sparing_operator(
    "DFT",
    _dft,
    dtypes=FLOATS,
    kind={
        "real": (1, None, None),
        "complex": (2, None, None),
        "inverse": (2, 1, None),
        "real_inverse": (1, 1, None),
        "onesided": (1, None, 1),
        "onesided_inverse": (2, 1, 1),
    },
    length={"whole": None, "padded16": 16, "padded11": 11, "cut4": 4, "cut3": 3},
    axis={"axis_unset": None, "axis0": 0, "axis1": 1, "axis_minus2": -2, "axis_minus3": -3},
    shape={"rank4": "B W E", "rank3": "A H", "rank2": "W", "one_sample": "A 1"},
)
def dft(c: Context, kind: tuple[int, Any, Any], length: int | None, axis: int | None, shape: str) -> Call:
    parts, inverse, onesided = kind
    x = c.tensor(f"{shape} {parts}")
    rank = len(x.shape)
    c.require((rank > 2 or c.version >= 20) and -rank <= (axis or 0) <= rank - 2)
    if inverse and onesided:
        # The spectrum of a real signal is real at frequency 0 and at the Nyquist frequency.
        bins = np.moveaxis(x.value, (1 if c.version < 20 else -2) if axis is None else axis, 0)
        c.require(len(bins) > 1)
        c.require(length is None or length // 2 + 1 >= len(bins))  # the spec does not say which bins a cut keeps
        nyquist = len(bins) - 1 if length is None else 0 if length % 2 else length // 2
        bins[[0, nyquist if nyquist < len(bins) else 0], ..., 1] = 0
    size = None if length is None else c.ints(length, dtype=c.type("T2", "i64"))
    return c.call(x, dft_length=size, axis=c.ints(axis), inverse=inverse, onesided=onesided)


@dft.invalid("parts", "the last dim must be 1 or 2", shown_by="shape", spec="DFT, input input")
def dft_parts(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 3" if broken else "2 4 2"))


@dft.invalid("axis", "the last dim is no valid axis", shown_by="value", spec="DFT, axis")
def dft_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 2"), axis=c.ints(2 if broken else 1))


@dft.invalid(
    "complex_onesided", "a one-sided forward transform takes only real input", shown_by="shape", spec="DFT, onesided"
)
def dft_onesided(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 2" if broken else "2 4 1"), onesided=1)


@dft.invalid(
    "real_onesided_inverse",
    "a one-sided inverse transform takes only complex input",
    shown_by="shape",
    spec="DFT, onesided",
)
def dft_real_onesided_inverse(c: Context, broken: bool) -> Call:
    x = c.data([[[3, 0], [1, 2], [-2, 0]]])
    return c.call(c.data(x.value[..., :1]) if broken else x, onesided=1, inverse=1)


@dft.invalid("length_rank", "dft_length must be a scalar", shown_by="node")
def dft_length_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 2"), dft_length=c.ints([4, 4] if broken else 4))


@dft.invalid("axis_rank", "axis must be a scalar", shown_by="node")
def dft_axis_rank(c: Context, broken: bool) -> Call:
    c.require(c.version >= 20)
    return c.call(c.tensor("2 4 2"), axis=c.ints([1, 0] if broken else 1))


@dft.invalid("axis_below", "a negative axis must not be before the first one", shown_by="value")
def dft_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 2"), axis=c.ints(-4 if broken else -3))


def _stft(x: np.ndarray, step: Any, window: Any = None, frame_length: Any = None, onesided: int = 1) -> np.ndarray:
    if window is None:
        window = np.ones(x.shape[1] if frame_length is None else int(frame_length))
    frames = np.lib.stride_tricks.sliding_window_view(_complex(x), len(window), 1)[:, :: int(step)]
    return _parts(np.fft.fft(frames * window)[..., : len(window) // 2 + 1 if onesided else None])


@sparing_operator(
    "STFT",
    _stft,
    dtypes=FLOATS,
    given={"both": (True, True), "window_only": (True, False), "length_only": (False, True), "neither": (False, False)},
    kind={"real": (1, None), "onesided": (1, 1), "twosided": (1, 0), "complex": (2, 0)},
    frames={"overlapping": (8, 3), "odd_length": (7, 2), "gaps": (4, 6), "one_frame": (16, 9)},
)
def stft(c: Context, given: tuple[bool, bool], kind: tuple[int, Any], frames: tuple[int, int]) -> Call:
    (length, step), index = frames, c.type("T2", "i64")
    return c.call(
        c.tensor([*c.shape("A"), c.dim("samples", 21, 16), kind[0]]),
        c.ints(step, dtype=index),
        window=c.weight([length], 0.125, 1) if given[0] else None,
        frame_length=c.ints(length, dtype=index) if given[1] else None,
        onesided=kind[1],
    )


@stft.invalid("window", "the window's length must equal frame_length", shown_by="value")
def stft_window(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1"), c.ints(4), c.weight("8"), c.ints(6 if broken else 8))


@stft.invalid(
    "complex_onesided", "a complex signal has no one-sided transform", shown_by="shape", spec="STFT, onesided"
)
def stft_onesided(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 2" if broken else "1 16 1"), c.ints(4), c.weight("8"), c.ints(8), onesided=1)


@stft.invalid("signal_rank", "the input must have rank 3", shown_by="node")
def stft_signal_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1 1" if broken else "1 16 1"), c.ints(4), c.weight("8"), c.ints(8))


@stft.invalid("parts", "the last dim must be 1 or 2", shown_by="shape")
def stft_parts(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 3" if broken else "1 16 2"), c.ints(4), c.weight("8"), c.ints(8), onesided=0)


@stft.invalid("zero_step", "a step cannot be 0", shown_by="value")
def stft_zero_step(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1"), c.ints(0 if broken else 4), c.weight("8"), c.ints(8))


@stft.invalid("step_rank", "frame_step must be a scalar", shown_by="node")
def stft_step_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1"), c.ints([4, 2] if broken else 4), c.weight("8"), c.ints(8))


@stft.invalid("window_rank", "the window must have rank 1", shown_by="node")
def stft_window_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1"), c.ints(4), c.weight("8 2" if broken else "8"), c.ints(8))


@stft.invalid("length_rank", "frame_length must be a scalar", shown_by="node")
def stft_length_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 16 1"), c.ints(4), c.weight("8"), c.ints([8, 8] if broken else 8))


def _output_datatype(c: Context) -> int | None:
    return None if c.dtype == np.float32 else element_type(c.dtype)


def _window(name: str, terms: Callable[..., tuple[float, ...]], **extra: dict[str, Any]) -> None:
    """A sum of cosines with alternating signs, whose coefficients `terms` gives."""

    def statement(size: Any, periodic: int = 1, output_datatype: int = 1, *, version: int, **given: float) -> Any:
        angles = 2 * np.pi * np.arange(size) / (size if periodic else size - 1)
        return sum((-1) ** k * term * np.cos(k * angles) for k, term in enumerate(terms(version, **given)))

    @sparing_operator(
        name,
        statement,
        dtype_of="T2",
        dtypes=FLOATS,
        periodic={"periodic": None, "symmetric": 0},
        size={"even": (10, 7), "size2": (2, 3), "size401": (401, 400)},
        **extra,
    )
    def window(c: Context, periodic: int | None, size: tuple[int, int], coefficients: Any = None) -> Call:
        leeway = {0: Unspecified("a peak of about 1 may be cut to 0", 0, 1)} if is_integer(c.dtype) else None
        length = c.ints(c.dim("size", *size), dtype=c.type("T1", "i64"))
        named = coefficients or {}
        return c.call(length, periodic=periodic, output_datatype=_output_datatype(c), leeway=leeway, **named)

    @window.invalid("rank", "the size must be a scalar", shown_by="node")
    def rank(c: Context, broken: bool) -> Call:
        return c.call(c.ints([8, 8] if broken else 8))

    @window.invalid("negative_size", "the size cannot be negative", shown_by="value", spec=f"{name}, input size")
    def window_negative_size(c: Context, broken: bool) -> Call:
        return c.call(c.ints(-8 if broken else 8))


_window("HannWindow", lambda version: (0.5, 0.5))
_window("BlackmanWindow", lambda version: (0.42, 0.5, 0.08))
_window(
    "HammingWindow",
    lambda version, alpha=0.54, beta=0.46: (alpha, beta) if version >= 29 else (25 / 46, 21 / 46),
    coefficients={"usual": None, "alpha": {"alpha": 0.75}, "alpha_beta": {"alpha": 0.625, "beta": 0.375}},
)


@operator(
    "MelWeightMatrix",
    lambda bins, length, *_, **__: np.zeros((length // 2 + 1, bins)),
    dtype_of="T3",
    length={"even": (32, 64), "odd": (31, 45)},
)
def mel_weight_matrix(c: Context, length: tuple[int, int]) -> Call:
    index, real = c.type("T1", "i64"), c.type("T2", "f32")
    c.require(c.dtype == np.float32 or (index == np.int64 and real == np.float32))
    sizes = [c.ints(size, dtype=index) for size in (c.dim("bins", 5, 8), c.dim("length", *length))]
    edges = [c.parameter(hertz, dtype=real) for hertz in (128, 3584)]
    return c.call(*sizes, c.parameter(8000, dtype=index), *edges, output_datatype=_output_datatype(c), leeway=TRIANGLES)


@mel_weight_matrix.invalid("bins_rank", "num_mel_bins must be a scalar", shown_by="node", quick=False)
def mel_bins_rank(c: Context, broken: bool) -> Call:
    sizes = map(c.ints, ([5, 8] if broken else 5, 32, 8000))
    return c.call(*sizes, c.parameter(128), c.parameter(3584), leeway=TRIANGLES)
