"""Matrix products and determinants."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, is_integer, limits, operator

from ._numeric import trimmed
from ._sparing import every_dtype_if


def factors(c: Context, left: str, right: str, large: bool = False) -> tuple[Operand, Operand]:
    """If large, integer products exceed what a float of their width holds, and 67 of them do not overflow."""
    if not large:
        reach = 9 if is_integer(c.dtype) else 2
        return c.tensor(left, -reach, reach), c.weight(right, -reach, reach)
    c.require(is_integer(c.dtype) and 0 not in c.shape(f"{left} {right}"))
    top = math.isqrt(int(limits(c.dtype)[1]) // (8 * max(c.shape(left))))
    return c.tensor(left, top // 2, top), c.weight(right, top // 2, top)


@operator(
    "MatMul",
    np.matmul,
    form={
        "matrices": ("A 4", "4 3"),
        "any_size": ("A C", "C B"),
        "dot": ("D", "D"),
        "vector_left": ("4", "4 B"),
        "vector_right": ("A 4", "4"),
        "vector_batch": ("4", "A 4 B"),
        "batch_vector": ("A B 4", "4"),
        "batch_matrix": ("A B 4", "4 6"),
        "matrix_batch": ("B 4", "A 4 6"),
        "batches": ("A B C D", "A B D E"),
        "both_ways": ("A b 6 4", "B 4 7"),
        "ones_left": ("a B 4", "A 4 6"),
        "rank5": ("A 1 B 2 4", "C 1 4 3"),
        "equal_dims": ("B B B", "B B B"),
        "outer": ("B 1", "1 C"),
        "wide": ("B V", "V 19"),
        "empty_inner": ("A 0", "0 3"),
        "empty_rows": ("0 4", "4 B"),
        "empty_batch": ("0 B 4", "1 4 6"),
    },
    large={"ordinary": False, "large": True},
)
def matmul(c: Context, form: tuple[str, str], large: bool) -> Call:
    every_dtype_if(c, form[0] in ("A 4", "B V", "A 0"))
    return c.call(*factors(c, *form, large))


@matmul.invalid("inner", "the inner dims must be equal", shown_by="shape")
def matmul_inner(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "2 5" if broken else "2 4", "4 3"))


@matmul.invalid("inner_one", "the inner dims do not broadcast", shown_by="shape")
def matmul_inner_one(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "2 1" if broken else "2 4", "4 3"))


@matmul.invalid("batch", "the batch dims must broadcast", shown_by="shape")
def matmul_batch(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "4 3 5" if broken else "2 3 5", "2 5 6"))


@matmul.invalid("scalar_factor", "a factor must have rank 1 or more", shown_by="node")
def matmul_scalar_factor(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "" if broken else "1", "1 3"))


def general_product(
    a: np.ndarray, b: np.ndarray, bias: Any = None, alpha: float = 1, beta: float = 1, **swapped: int
) -> Any:
    if a.dtype.kind != "f":
        alpha, beta = int(alpha), int(beta)
    a = a.swapaxes(-1, -2) if swapped.get("transA") and a.ndim > 1 else a
    product = alpha * (a @ (b.T if swapped.get("transB") else b))
    return product if bias is None or beta == 0 else product + beta * bias


@operator(
    "Gemm",
    general_product,
    form={
        "matrices": ("A", "4", "5"),
        "equal_dims": ("B", "B", "B"),
        "wide": ("B", "V", "19"),
        "empty_inner": ("A", "0", "5"),
        "empty_rows": ("0", "C", "5"),
        "rank1": ("", "C", "5"),
        "rank3": ("A B", "4", "6"),
    },
    swap={"straight": (None, None), "trans_a": (1, None), "trans_b": (None, 1), "trans_both": (1, 1)},
    bias={
        "vector": "{n}",
        "scalar_bias": "",
        "row_bias": "1 {n}",
        "column_bias": "{m} 1",
        "full_bias": "{m} {n}",
        "no_bias": "omitted",
        "unnamed_bias": "unnamed",
    },
    scales={
        "unscaled": {},
        "alpha": {"alpha": 0.5},
        "alpha_beta": {"alpha": -1.5, "beta": 0.5},
        "beta0": {"beta": 0.0},
    },
)
def gemm(c: Context, form: tuple[str, str, str], swap: tuple[Any, Any], bias: str, scales: dict[str, Any]) -> Call:
    every_dtype_if(c, form == ("A", "4", "5") and not any(swap) and bias == "{n}" and len(scales) != 1)
    m, k, n = form
    c.require(len(m.split()) == 1 or c.version >= 29)
    c.require(bias not in ("omitted", "unnamed") or c.version >= 11)
    c.require(m or bias != "1 {n}")
    left = [*m.split(), k]
    left[-2:] = left[-2:][:: -1 if swap[0] else 1]
    a, b = factors(c, " ".join(left), f"{n} {k}" if swap[1] else f"{k} {n}")
    if is_integer(c.dtype):  # the spec does not say how a fractional multiple is rounded
        scales = {name: 4 * abs(value) for name, value in scales.items()}
    addend = None if bias in ("omitted", "unnamed") else c.weight(bias.format(m=m, n=n))
    operands = [a, b, addend] if bias == "unnamed" else trimmed(a, b, addend)
    return c.call(*operands, transA=swap[0], transB=swap[1], **scales)


@gemm.invalid("inner", "the inner dims must be equal", shown_by="shape")
def gemm_inner(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "2 5" if broken else "2 4", "4 3"), c.weight("3"))


@gemm.invalid("bias", "C must broadcast one way to the product", shown_by="shape", spec="Gemm, input C")
def gemm_bias(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "1 4" if broken else "2 4", "4 3"), c.weight("2 3"))


@gemm.invalid("rank", "A must be a matrix", shown_by="node")
def gemm_rank(c: Context, broken: bool) -> Call:
    c.require(c.version < 29)
    return c.call(*factors(c, "2 2 4" if broken else "2 4", "4 3"), c.weight("3"))


@gemm.invalid("b_rank", "B must be a matrix", shown_by="node")
def gemm_b_rank(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "2 4", "4 4 3" if broken else "4 3"), c.weight("3"))


@gemm.invalid("bias_rank", "C must broadcast one way to the product", shown_by="node", spec="Gemm, input C")
def gemm_bias_rank(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "2 4", "4 3"), c.weight("2 2 3" if broken else "2 3"))


EQUATIONS = {
    "product": ("ij,jk->ik", "A C", "C B"),
    "implicit": ("kj,ji", "A C", "C B"),
    "implicit_transpose": ("ji", "A B"),
    "letter_case": ("aA,AB", "A C", "C B"),
    "spaces": (" b i j , b j k -> b k i ", "A B C", "A C D"),
    "permute": ("ijk->kij", "A B C"),
    "sum_axis": ("ijk->ki", "A B C"),
    "sum_all": ("ij->", "A B"),
    "trace": ("ii", "B B"),
    "diagonal": ("iji->ji", "B A B"),
    "batch_diagonal": ("...ii->...i", "A B B"),
    "dot": ("i,i", "V", "V"),
    "outer": ("i,j->ji", "A", "B"),
    "elementwise": ("ij,ji->ij", "B B", "B B"),
    "lone_sum": ("ij,kl->ik", "A B", "C D"),
    "two_sums": ("ijk,kjl->li", "A B C", "C B D"),
    "heads": ("bqhd,bkhd->bhqk", "A B 2 C", "A D 2 C"),
    "scalar": (",ij->ij", "", "A B"),
    "three": ("ij,jk,kl->il", "A B", "B C", "C D"),
    "ellipsis_ones": ("...ij,...jk->...ik", "A b 2 C", "a B C D"),
    "ellipsis_inside": ("i...j,j->...i", "A B D C", "C"),
    "ellipsis_implicit": ("j...i", "A B C"),
    "ellipsis_of_none": ("...ij,...j->...i", "A B", "B"),
    "empty_inner": ("ij,jk->ik", "A 0", "0 B"),
}


@operator("Einsum", lambda *operands, equation: np.einsum(equation.replace(" ", ""), *operands), form=EQUATIONS)
def einsum(c: Context, form: tuple[str, ...]) -> Call:
    every_dtype_if(c, form == EQUATIONS["product"])
    equation, *shapes = form
    reach = 4 if is_integer(c.dtype) else 1.5
    return c.call(*(c.tensor(shape, -reach / 2, reach) for shape in shapes), equation=equation)


@einsum.invalid("dims", "a letter must have one size", shown_by="shape")
def einsum_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), c.tensor("5 3" if broken else "4 3"), equation="ij,jk->ik")


@einsum.invalid("rank", "a term must have one letter per dim", shown_by="node")
def einsum_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4" if broken else "2 3"), equation="ij->ji")


@einsum.invalid("letter", "an output letter must occur in an input", shown_by="node")
def einsum_letter(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), equation="ij->ik" if broken else "ij->ji")


@einsum.invalid("term_count", "the equation must have one term per input", shown_by="node")
def einsum_term_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), equation="ij,jk->ji" if broken else "ij->ji")


@einsum.invalid("ellipsis_rank", "a term cannot have more letters than dims", shown_by="node")
def einsum_ellipsis_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3" if broken else "2 3"), equation="...ij->...ji")


@operator(
    "Det",
    np.linalg.det,
    shape={
        "size3": "B B",
        "size1": "A 1 1",
        "size2": "A 2 2",
        "size4": "A 4 4",
        "size6": "6 6",
        "batches": "A 1 C 3 3",
        "empty": "0 3 3",
    },
    values={"regular": "regular", "zero_pivot": "zero_pivot", "singular": "singular"},
)
def det(c: Context, shape: str, values: str) -> Call:
    """One entry dominates each row and column, which keeps the matrix well conditioned."""
    every_dtype_if(c, shape == "B B")
    size = c.shape(shape)[-1]
    c.require(values == "regular" or (size > 1 and 0 not in c.shape(shape)))
    order = np.roll(np.arange(size), 1) if values == "zero_pivot" else c.draw.permutation(size)
    dominant = c.tensor(shape, 1, 1.5).value * c.among((1, -1), shape).value
    x = np.where(np.eye(size, dtype=bool)[order], dominant, c.tensor(shape, -0.3, 0.3).value)
    if values == "zero_pivot":
        x[..., 0, 0] = 0
    if values == "singular":
        first = x.reshape(-1, size, size)[0]
        first[-1] = first[0]
    return c.call(c.data(x))


@det.invalid("square", "the matrices must be square", shown_by="shape")
def det_square(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3" if broken else "2 2", -1, 1))


@det.invalid("rank", "the input must have two dims or more", shown_by="node")
def det_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4" if broken else "2 2", -1, 1))


def grouped_product(x: np.ndarray, weights: np.ndarray, groups: np.ndarray, bias: Any = None, **swapped: int) -> Any:
    product = np.einsum("mk,msnk->msn" if swapped.get("transB") else "mk,mskn->msn", x, weights[groups])
    return product if bias is None else product + bias[groups]


@operator(
    "GroupedMatMul",
    grouped_product,
    form={
        "two_choices": "D 2 3 4 6",
        "one_choice": "D 1 3 4 6",
        "equal_dims": "B B B B B",
        "no_rows": "0 2 3 C 6",
        "no_choices": "D 0 3 4 6",
    },
    swap={"straight": None, "trans_b": 1},
    bias={"no_bias": False, "bias": True},
)
def grouped_matmul(c: Context, form: str, swap: int | None, bias: bool) -> Call:
    every_dtype_if(c, form == "D 2 3 4 6")
    m, s, g, k, n = form.split()
    x, weights = factors(c, f"{m} {k}", f"{g} {n} {k}" if swap else f"{g} {k} {n}")
    groups = c.among(range(weights.shape[0]), f"{m} {s}", dtype=c.type("Tind", "i64"))
    return c.call(*trimmed(x, weights, groups, c.weight(f"{g} {n}") if bias else None), transB=swap)


@grouped_matmul.invalid("inner", "the inner dims must be equal", shown_by="shape")
def grouped_inner(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "5 7" if broken else "5 4", "3 4 6"), c.among(range(3), "5 2", dtype="i64"))


@grouped_matmul.invalid("row_count", "the indices must have one row per row of the input", shown_by="shape")
def grouped_row_count(c: Context, broken: bool) -> Call:
    return c.call(*factors(c, "5 4", "3 4 6"), c.among(range(3), "4 2" if broken else "5 2", dtype="i64"))


@grouped_matmul.invalid("bias_shape", "the bias must have one row per group", shown_by="node")
def grouped_bias_shape(c: Context, broken: bool) -> Call:
    groups = c.among(range(3), "5 2", dtype="i64")
    return c.call(*factors(c, "5 4", "3 4 6"), groups, c.weight("4 6" if broken else "3 6"))


matmul.expand(integers=[0], tuned=["wide"], empty_batch=True, wide_range="additive")
gemm.expand(tuned=["wide"], empty_batch=True, wide_range="additive")
einsum.expand(empty_batch=True, wide_range="additive")
