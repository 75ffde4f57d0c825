"""Arithmetic on a parsed expression. Nothing is run as Python, and every number has a bounded size."""

import ast
import math
import operator
from collections.abc import Callable
from decimal import Context
from fractions import Fraction
from typing import Any

from neuro_net.coded_tool import tool

MAX_LENGTH = 1000
MAX_DIGITS = 3000
_MAX_BITS = MAX_DIGITS * math.log2(10)
_SIGNS = str.maketrans(
    {"^": "**", "\N{MULTIPLICATION SIGN}": "*", "÷": "/", "\N{MINUS SIGN}": "-", "π": "pi"}
)

Number = Fraction | float


@tool
async def calculator(expression: str) -> str:
    """Work out an arithmetic expression.

    It knows + - * / // % ^, brackets, pi, e, and abs, round, floor, ceil, min, max, sqrt, exp, ln, log10,
    log2, log(x, base), factorial, sin, cos, tan, asin, acos, atan, degrees and radians.

    Args:
        expression: Such as (17.5 + 2^10) / 3. Angles are in radians. Use no units or thousands separators.
    """
    if len(expression) > MAX_LENGTH:
        raise ValueError(f"the expression is longer than {MAX_LENGTH} characters")
    try:
        result = _value(ast.parse(" ".join(expression.translate(_SIGNS).split()), mode="eval").body)
    except (SyntaxError, TypeError):
        raise ValueError("this is not an arithmetic expression") from None
    except RecursionError:
        raise ValueError("the expression is nested too deeply") from None
    except ZeroDivisionError:
        raise ValueError("the expression divides by zero") from None
    except OverflowError:
        raise ValueError("a number in the calculation is too large") from None
    if isinstance(result, float):
        return f"{result:.15g}"
    return str(result if result.denominator == 1 else Context(prec=28).divide(*result.as_integer_ratio()))


def _value(node: ast.expr) -> Number:
    match node:
        case ast.Constant(number) if type(number) in (int, float):
            # A decimal is taken as it is written, so that 0.1 + 0.2 is 0.3.
            return Fraction(str(_bounded(number)))
        case ast.Name(name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            return _bounded(_OPERATORS[type(sign)](_value(operand)))
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            return _bounded(_OPERATORS[type(sign)](_value(left), _value(right)))
        case ast.Call(ast.Name(name), arguments, []) if name in _FUNCTIONS:
            return _bounded(_FUNCTIONS[name](*map(_value, arguments)))
    raise ValueError(f"the calculator does not know {ast.unparse(node)[:80]}")


def _bounded(number: Any) -> Number:
    if isinstance(number, float):
        if not math.isfinite(number):
            raise OverflowError
        return number
    exact = Fraction(number)
    return exact if _bits(exact) <= _MAX_BITS else float(exact)


def _bits(number: Fraction) -> float:
    return math.log2(max(abs(number.numerator), number.denominator))


def _power(base: Number, exponent: Number) -> Number:
    if isinstance(base, Fraction) and exponent % 1 == 0 and _bits(base) * math.fabs(exponent) <= _MAX_BITS:
        return base**exponent
    return math.pow(base, exponent)


def _round(number: Number, digits: Number = 0) -> Number:
    """Halves go away from zero, as on paper."""
    scale = _power(Fraction(10), Fraction(math.trunc(digits)))
    sign = -1 if number < 0 else 1
    return sign * math.floor(sign * number * scale + Fraction(1, 2)) / scale


def _factorial(number: Number) -> int:
    if number % 1 or not 0 <= number <= 1000:
        raise ValueError("factorial takes a whole number from 0 to 1000")
    return math.factorial(int(number))


_CONSTANTS = {"pi": math.pi, "e": math.e}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}
_OF_MATH = "floor ceil sqrt exp log log10 log2 sin cos tan asin acos atan degrees radians"
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _OF_MATH.split()},
    "abs": abs,
    "min": min,
    "max": max,
    "ln": math.log,
    "round": _round,
    "factorial": _factorial,
}
