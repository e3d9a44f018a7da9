"""Circular and hyperbolic functions."""

import numpy as np

from ._shared import SPECIALS, unary

unary("Sin", np.sin, edges=(*SPECIALS, 100.0, -1000.0))
unary("Cos", np.cos, edges=(*SPECIALS, 100.0, -1000.0))
unary("Tan", np.tan, -1.25, 1.25, edges=(*SPECIALS, 3.0, -10.0))
unary("Asin", np.arcsin, -1, 1, edges=(np.nan, 0.0, -0.0, 1.0, -1.0, 2.0, 0.96875, -0.96875))
unary("Acos", np.arccos, -1, 1, edges=(np.nan, 0.0, -0.0, 1.0, -1.0, 2.0, 0.96875, -0.96875))
unary("Atan", np.arctan, edges=(*SPECIALS, 1e4, -1e4))
unary("Sinh", np.sinh, edges=(*SPECIALS, 10.0, -10.0))
unary("Cosh", np.cosh, edges=(*SPECIALS, 10.0, -10.0))
unary("Tanh", np.tanh, edges=(*SPECIALS, 100.0, -100.0))
unary("Asinh", np.arcsinh, edges=(*SPECIALS, 1e4, -1e4))
unary("Acosh", np.arccosh, 1.125, 9, edges=(np.nan, np.inf, 1.0, 0.5, 300.0, 1e4))
unary("Atanh", np.arctanh, -0.875, 0.875, edges=(np.nan, 0.0, -0.0, 1.0, -1.0, 2.0, 0.96875, -0.96875))
