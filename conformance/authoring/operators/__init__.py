"""The engine that expands an operator's definition over versions, dtypes, operand sources and shapes."""
