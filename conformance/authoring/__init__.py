"""The API for writing cases. The names in `__all__` are public; the modules below are not."""

from conformance.authoring.draw import Draw
from conformance.authoring.family import Broken, Example, family
from conformance.authoring.models import model
from conformance.authoring.operators.context import Call, Context, Operand
from conformance.authoring.operators.definition import Operator, operator
from conformance.authoring.random.generator import generate
from conformance.core.dtypes import as_dtype, element_type, is_float, is_integer, limits
from conformance.failures.budgets import Unspecified, Within

__all__ = [
    "Broken",
    "Call",
    "Context",
    "Draw",
    "Example",
    "Operand",
    "Operator",
    "Unspecified",
    "Within",
    "as_dtype",
    "element_type",
    "family",
    "is_float",
    "is_integer",
    "limits",
    "model",
    "operator",
    "random_graph",
]


def random_graph(draw: Draw, symbolic: bool) -> Example:
    """Returns a valid, numerically tame graph of 3 to 30 nodes, with two data sets and a statement."""
    return generate(draw, symbolic).example()
