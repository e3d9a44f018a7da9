"""Works out the budget of each output of a case, from the operators that feed it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, numpy_helper

from conformance.authoring.operators.schemas import attribute_kind
from conformance.core.case import Case, Leeway
from conformance.core.graph.tensors import is_external
from conformance.core.graph.walk import cone, function_key, functions_of, reached_from
from conformance.failures.budgets import EPSILON, Budget, Unspecified
from conformance.judging.open_points import open_point

_EXACT = """Abs And ArgMax ArgMin ArrayFeatureExtractor Binarizer BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr
BitwiseXor CategoryMapper Ceil CenterCropPad Clip Compress Concat ConcatFromSequence Constant ConstantOfShape
DepthToSpace DictVectorizer Dropout Equal Expand EyeLike FeatureVectorizer Flatten Floor Gather GatherElements
GatherND GlobalMaxPool Greater GreaterOrEqual Hardmax Identity If Imputer IsInf IsNaN LabelEncoder Less LessOrEqual
Loop Max MaxPool MaxRoiPool MaxUnpool Min Neg NonMaxSuppression NonZero Not OneHot OneHotEncoder Optional
OptionalGetElement OptionalHasElement Or Pack Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Round Scan
Scatter ScatterElements ScatterND SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert
SequenceLength SequenceMap Shape Sign Size Slice SpaceToDepth Split SplitToSequence Squeeze TensorScatter
ThresholdedRelu Tile TopK Transpose Trilu Unique Unpack Unsqueeze Where Xor ZipMap"""
_ROUNDED = "Add Cast CastLike DequantizeLinear Div LeakyRelu Mul PRelu Reciprocal Sqrt Sub"
_CURVES = """Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Expm1 Gelu HardSigmoid HardSwish Log Log1p
Mish Mod Pow Selu Shrink Sigmoid Sin Sinh Softplus Softsign Swish Tan Tanh"""
_SUMS = """AffineGrid Attention AveragePool BatchNormalization Bernoulli BlackmanWindow CastMap CausalConvWithState
Col2Im Conv ConvInteger ConvTranspose CumProd CumSum DFT DeformConv DequantizePacked Det DynamicQuantizeLinear Einsum
GRU GeGLU Gemm GlobalAveragePool GlobalLpPool GridSample GroupNormalization GroupedMatMul HammingWindow HannWindow
ImageDecoder InstanceNormalization LRN LSTM LayerNormalization LinearAttention LinearClassifier LinearRegressor
LogCumSumExp LogSoftmax LpNormalization LpPool MatMul MatMulInteger Mean MeanVarianceNormalization MelWeightMatrix
Multinomial NegativeLogLikelihoodLoss Normalizer QLinearConv QLinearMatMul QuantizeLinear RMSNormalization RNN
RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
ReduceMean ReduceProd ReduceSum ReduceSumSquare RegexFullMatch Resize RoiAlign RotaryEmbedding STFT SVMClassifier
SVMRegressor Scaler SoftmaxCrossEntropyLoss StringConcat StringNormalizer StringSplit Sum SwiGLU TfIdfVectorizer
TreeEnsemble TreeEnsembleClassifier TreeEnsembleRegressor Upsample"""
KINDS = {
    operator: kind
    for kind, names in {"exact": _EXACT, "rounded": _ROUNDED, "curve": _CURVES, "sum": _SUMS}.items()
    for operator in names.split()
} | {"Softmax": "shares"}
"""A "sum" adds up terms that can cancel. A test holds every standard operator to this table, and others are sums."""

_BY_CODE = {TensorProto.BFLOAT16: "bfloat16", TensorProto.FLOAT16: "float16", TensorProto.FLOAT: "float32"}
_HALVES = frozenset({"bfloat16", "float16"})
_SMALLEST_TERM, _LARGEST_TERM = 2.0**-4, 8.0  # the smallest lets float16 flush subnormal results to zero
_ITERATIONS = 8
_TOO_MANY_TO_CANCEL = 4
_MAGNIFYING = ("GridSample", "RoiAlign", "Mish")
"""These magnify the rounding of an intermediate value: the position of a sample, or 1 + exp(x)."""


def _feeding(model: onnx.ModelProto, output: str) -> list[onnx.NodeProto]:
    """Returns the operators that an output depends on, with those inside subgraphs and functions."""
    functions = functions_of(model)
    return [node for node in reached_from(model, cone(model.graph, [output])) if function_key(node) not in functions]


def _kind(node: onnx.NodeProto) -> str:
    if any(a.name == "reduction" and a.s in (b"add", b"mul", b"mean") for a in node.attribute):
        return "sum"
    if node.op_type in ("Resize", "Upsample") and all(a.s == b"nearest" for a in node.attribute if a.name == "mode"):
        return "exact"
    return KINDS.get(node.op_type, "sum")


def _has_float32_constants(node: onnx.NodeProto) -> bool:
    """Float attributes, their defaults, and the constants of a function body are float32 for any tensor."""
    if not onnx.defs.has(node.op_type, node.domain):
        return True
    schema = onnx.defs.get_schema(node.op_type, node.domain)
    floats = any(attribute_kind(a) in (AttributeProto.FLOAT, AttributeProto.FLOATS) for a in schema.attributes.values())
    return floats or node.op_type in ("Gelu", "HardSwish", "MeanVarianceNormalization") or "Window" in node.op_type


def _arrays(values: Iterable[object]) -> Iterator[np.ndarray]:
    for value in values:
        if isinstance(value, list):
            yield from _arrays(value)
        elif isinstance(value, np.ndarray):
            yield value


def _budget(case: Case, position: int) -> Budget | Unspecified:
    nodes = _feeding(case.model, case.model.graph.output[position].name)
    if reason := next(filter(None, (open_point(case, node) for node in nodes)), None):
        return Unspecified(reason)
    inexact = [node for node in nodes if _kind(node) != "exact"]
    if not inexact:
        return Budget()
    steps = len(inexact) * (_ITERATIONS if {"Loop", "Scan"} & {node.op_type for node in nodes} else 1)
    kind = _kind(inexact[0]) if steps == 1 else "sum"

    read = {name for node in nodes for name in node.input}
    tensors = [t for t in case.model.graph.initializer if t.name in read]
    tensors += [a.t for node in nodes for a in node.attribute if a.HasField("t")]
    arrays = [*_arrays(value for feed in case.inputs for name, value in feed.items() if name in read)]
    arrays += [numpy_helper.to_array(t) for t in tensors if not is_external(t)]
    floats = [array for array in arrays if array.dtype.name in EPSILON and array.size]

    precisions = {array.dtype.name for array in floats}
    casts = [a.i for node in inexact for a in node.attribute if a.name == "to"]
    precisions |= {_BY_CODE[code] for code in casts if code in _BY_CODE}
    if any(map(_has_float32_constants, inexact)):
        precisions.add("float32")
    if steps == 1 and inexact[0].op_type in ("Cast", "CastLike"):  # it rounds once, to the output's type
        precisions = set()
    coarsest = max(precisions, key=EPSILON.__getitem__, default="float64")

    whole = any(node.op_type.startswith(("Reduce", "Global")) for node in inexact)
    lengths = [a.size if whole else max(*a.shape, a.size // a.shape[0]) for a in floats if a.ndim]
    peaks = [np.abs(np.nan_to_num(a.astype(np.float64), posinf=0, neginf=0)).max() for a in floats]
    term = min(max([1.0, *map(float, peaks)]), _LARGEST_TERM)
    budget = Budget(kind, steps, max(lengths, default=1), term, coarsest)
    if case.stated and not case.stored:
        return _tightened(budget, inexact, [*_arrays(outputs[position] for outputs in case.stated)])
    return budget


def _tightened(budget: Budget, inexact: list[onnx.NodeProto], stated: list[np.ndarray]) -> Budget:
    """Returns the budget of an output that has a statement. Only half precision gets a tighter one."""
    if _HALVES.isdisjoint([budget.coarsest, *(array.dtype.name for array in stated)]):
        return budget
    steps = budget.steps * (4 if any(node.op_type in _MAGNIFYING for node in inexact) else 1)
    # Several sums do not all cancel by chance, so the largest of them shows the magnitude of their terms.
    shows_terms = steps == 1 and all(array.size >= _TOO_MANY_TO_CANCEL for array in stated)
    return replace(budget, steps=steps, term=_SMALLEST_TERM if shows_terms else budget.term, tight=True)


def budgets_of(case: Case) -> list[Budget | Leeway]:
    """Returns the budget of each output, or the leeway that replaces it."""
    return [case.leeway.get(position) or _budget(case, position) for position in range(len(case.model.graph.output))]
