"""Random operators. A draw is judged on its shape, dtype and range, unless only one outcome is possible."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Unspecified, Within, as_dtype, element_type, is_float, operator

from ._sparing import sparing_operator

SEEDS = {"unseeded": None, "seeded": 7}
SHAPES = {"rank3": "A B C", "rank0": "", "rank1": "V", "empty": "A 0"}
MANY_DRAWS = "A 2048"
CERTAIN = Within("the probabilities leave one outcome")


def _uniform(low: float = 0, high: float = 1) -> Unspecified:
    return Unspecified("random draws", low, high)


def _normal(mean: float = 0, scale: float = 1) -> Unspecified:
    return Unspecified("random draws, within eight deviations", mean - 8 * scale, mean + 8 * scale)


def _generators(name: str, bounds: Callable[..., Unspecified], parameters: dict[str, dict[str, float]]) -> None:
    """The operator that takes a shape, and the one that copies its input's."""
    is_normal = bounds is _normal

    def steady(seed: int | None, result: np.dtype) -> int | None:
        """In bfloat16 a generator can leave the bounds once in 128 draws, so chance would decide without a seed."""
        return 11 if seed is None and is_normal and result == as_dtype("bf16") else seed

    @sparing_operator(
        name,
        lambda shape, **_: np.zeros(shape),
        dtypes=("f32", "f64"),
        parameters=parameters,
        seed=SEEDS,
        shape=SHAPES,
    )
    def from_shape(c: Context, parameters: dict[str, Any], seed: int | None, shape: str) -> Call:
        dtype = None if c.dtype == np.float32 else element_type(c.dtype)
        seed = steady(seed, c.dtype)
        return c.call(shape=c.shape(shape), dtype=dtype, seed=seed, leeway={0: bounds(**parameters)}, **parameters)

    @from_shape.invalid("dtype", "the output must have a float type", shown_by="node")
    def integers(c: Context, broken: bool) -> Call:
        return c.call(shape=[2, 3], dtype=element_type("i32" if broken else "f32"), leeway={0: bounds()})

    @from_shape.invalid("negative_size", "all sizes must be at least 0", shown_by="node")
    def from_shape_negative_size(c: Context, broken: bool) -> Call:
        return c.call(shape=[2, -3 if broken else 3], leeway={0: bounds()})

    @sparing_operator(
        f"{name}Like",
        lambda x, **_: np.zeros(x.shape),
        dtypes=("f32",),
        parameters=parameters,
        seed=SEEDS,
        shape=SHAPES | {"many_draws": MANY_DRAWS} if is_normal else SHAPES,
    )
    def like(c: Context, parameters: dict[str, Any], seed: int | None, shape: str) -> Call:
        result = c.type("T2", c.dtype)
        c.require(result in (c.dtype, np.float32) or is_float(c.dtype))
        c.require(shape != MANY_DRAWS or result == as_dtype("bf16"))
        dtype, seed = None if result == c.dtype else element_type(result), steady(seed, result)
        return c.call(c.tensor(shape, 20, 30), dtype=dtype, seed=seed, leeway={0: bounds(**parameters)}, **parameters)

    if is_normal:
        like.expand(later=["many_draws"])

    @like.invalid("dtype", "the output must have a float type", shown_by="node")
    def like_integers(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 3"), dtype=element_type("i32" if broken else "f32"), leeway={0: bounds()})


# Each range leaves out most of what the default attributes would draw.
_generators("RandomUniform", _uniform, {"unit": {}, "low_high": {"low": -7, "high": -5}, "high": {"high": 0.125}})
_generators(
    "RandomNormal", _normal, {"standard": {}, "mean_scale": {"mean": -50, "scale": 2}, "scale": {"scale": 1 / 64}}
)


@sparing_operator(
    "Bernoulli",
    lambda p, **_: p > 0.5,
    dtypes=("f32",),
    certain={"uncertain": False, "certain": True},
    seed=SEEDS,
    shape=SHAPES,
)
def bernoulli(c: Context, certain: bool, seed: int | None, shape: str) -> Call:
    result = c.type("T2", c.dtype)
    c.require(result in (c.dtype, np.float32) or c.dtype == np.float32)
    p = c.among([0, 1], shape) if certain else c.tensor(shape, 0, 1)
    dtype = None if result == c.dtype else element_type(result)
    return c.call(p, dtype=dtype, seed=seed, leeway={0: CERTAIN if certain else _uniform()})


@operator(
    "Multinomial",
    lambda logits, sample_size=1, **_: np.repeat(logits.argmax(1)[:, None], sample_size, 1),
    certain={"uncertain": False, "certain": True},
    samples={"one_sample": None, "samples7": 7},
    seed=SEEDS,
)
def multinomial(c: Context, certain: bool, samples: int | None, seed: int | None) -> Call:
    logits, result = c.tensor("B D", -4, -1), c.type("T2", "i32")
    batch, classes = logits.shape
    if certain:  # every other class has a probability under 1e-24
        logits.value[np.arange(batch), c.draw.array([batch], "i64", 0, classes - 1)] = 56
    dtype = None if result == np.int32 else element_type(result)
    leeway = {0: CERTAIN if certain else _uniform(0, classes - 1)}
    return c.call(logits, sample_size=samples, dtype=dtype, seed=seed, leeway=leeway)


@multinomial.invalid("rank", "the input must be [batch_size, class_size]", shown_by="node")
def multinomial_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4" if broken else "2 4"), leeway={0: _uniform(0, 3)})


@multinomial.invalid("result_type", "the output must be int32 or int64", shown_by="node")
def multinomial_result_type(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), dtype=element_type("f32" if broken else "i32"), leeway={0: _uniform(0, 3)})


@sparing_operator(
    "Dropout",
    lambda x, *_, version, dtype, **__: (x, np.ones(x.shape, bool if version >= 10 else dtype)),
    dtypes=("f32", "f16"),
    mode={
        "inference": (None, None),
        "ratio": (0.75, None),
        "not_training": (0.75, False),
        "not_training_no_ratio": (None, False),
        "training": (0.75, True),
        "training_no_ratio": (None, True),
        "training_ratio0": (0, True),
    },
    outputs={"output": [True], "mask": [True, True], "unnamed_mask": [True, False]},
    seed=SEEDS,
    shape={"rank3": "A B C", "rank0": "", "empty": "A 0"},
)
def dropout(c: Context, mode: tuple[Any, Any], outputs: list[bool], seed: int | None, shape: str) -> Call:
    ratio, training = mode
    leeway = {}
    if training and ratio != 0:
        leeway = {0: _uniform(0, 2 / (1 - (ratio or 0.5))), 1: _uniform()}
    elif c.version < 12:
        leeway = {1: Unspecified("before opset 12 the spec does not say what the mask holds in inference")}
    ratio_type = c.type("T1", "f32") if c.version >= 12 and ratio is not None else "f32"
    return c.call(
        c.tensor(shape, 1, 2) if training else c.tensor(shape),
        ratio=None if ratio is None else c.parameter(ratio, dtype=ratio_type),
        training_mode=None if training is None else c.parameter(training, dtype="bool"),
        seed=seed,
        outputs=outputs,
        leeway={position: each for position, each in leeway.items() if position < sum(outputs)},
    )


@dropout.invalid("ratio_rank", "the ratio must be a scalar", shown_by="node")
def dropout_ratio_rank(c: Context, broken: bool) -> Call:
    c.require(c.version >= 12)
    return c.call(c.tensor("3 2"), c.parameter([0.5, 0.5] if broken else 0.5))


@dropout.invalid("ratio", "the ratio must be in [0, 1)", shown_by="value")
def dropout_ratio(c: Context, broken: bool) -> Call:
    c.require(c.version >= 12)
    return c.call(c.tensor("3 2"), c.parameter(1.5 if broken else 0), c.parameter(True, dtype="bool"))


@dropout.invalid("mode_rank", "training_mode must be a scalar", shown_by="node")
def dropout_mode_rank(c: Context, broken: bool) -> Call:
    c.require(c.version >= 12)
    return c.call(c.tensor("3 2"), c.parameter(0.5), c.parameter([False, False] if broken else False, dtype="bool"))
