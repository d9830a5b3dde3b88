"""Epilogue expressions. Each is parsed once into a graph, which the C++, the reference and the gradient come from."""

from ckgen.spec.epilogue.graph import ACCUMULATORS, IDENTITY, OPERANDS, Epilogue, count_operands
from ckgen.spec.epilogue.operators import ACTIVATIONS, FUNCTIONS, Operator
from ckgen.spec.epilogue.parse import parse_epilogue, parse_transform

__all__ = [
    "ACCUMULATORS",
    "ACTIVATIONS",
    "FUNCTIONS",
    "IDENTITY",
    "OPERANDS",
    "Epilogue",
    "Operator",
    "count_operands",
    "parse_epilogue",
    "parse_transform",
]
