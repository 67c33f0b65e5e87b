"""Writes `clipbias.auditing.formulas` as macros, so that jobs, queries and exports share one definition."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from clipbias.auditing import formulas

_SQL: dict[object, str] = {
    np.add: "({} + {})",
    np.subtract: "({} - {})",
    np.multiply: "({} * {})",
    np.divide: "({} / {})",
    np.power: "pow({}, {})",
    np.greater: "({} > {})",
    np.sqrt: "sqrt({})",
    np.minimum: "least({}, {})",
    np.maximum: "greatest({}, {})",
    np.where: "CASE WHEN {} THEN {} ELSE {} END",  # An older client cannot read if() from an exported file.
}


class _Expression(NDArrayOperatorsMixin):
    """Stands in for an array, and keeps as SQL what is done to it."""

    def __init__(self, sql: str) -> None:
        self.sql = sql

    def __str__(self) -> str:
        return self.sql

    def __array_ufunc__(self, function: object, _: str, *operands: Any, **__: Any) -> "_Expression":
        return _Expression(_SQL[function].format(*operands))

    def __array_function__(self, function: object, _: object, operands: Any, __: object) -> "_Expression":
        return _Expression(_SQL[function].format(*operands))


def formula_macros() -> str:
    return "\n".join(_macro(formula) for _, formula in inspect.getmembers(formulas, inspect.isfunction))


def _macro(formula: Callable[..., object]) -> str:
    names = list(inspect.signature(formula).parameters)
    body = formula(*(_Expression(f"{name}::DOUBLE") for name in names))
    return f"CREATE MACRO {formula.__name__}({', '.join(names)}) AS {body};"
