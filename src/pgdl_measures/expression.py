"""One string names a measure: `dbi(layer=-3) * mixup`. It is parsed, never evaluated as code."""

import ast
import keyword
import math
import operator
from typing import Any, Callable, Dict, List, NamedTuple, Set, Tuple

from .errors import MeasureError, nearest
from .registry import KIT_MEASURES, Measure, Value, find

MAX_LENGTH = 1000
_OPERATORS: Dict[type, Tuple[str, Callable[[float, float], float]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.Pow: ("**", math.pow),
}
_GRAMMAR = "Use measures, options such as dbi(layer=-3), numbers and + - * / **."


class Expression(NamedTuple):
    text: str  # with every option spelled out, so equal texts mean equal values
    value: Callable[[Any], Value]  # of a probe
    signed: bool = False
    notes: Tuple[str, ...] = ()
    is_compound: bool = False
    calls: Tuple[Tuple[Measure, Dict[str, Any]], ...] = ()  # its measures, with their options

    def number(self, probe: Any) -> float:
        return one_number(self.text, self.value(probe))

    def operand(self) -> str:
        return f"({self.text})" if self.is_compound else self.text


def one_number(text: str, value: Value) -> float:
    """Return an expression's value where it has to be a single number, as in an entry."""
    if isinstance(value, dict):
        name = text.partition("(")[0]
        example = name + _selector(next(iter(value)))
        raise MeasureError(f"{name} has several values. Name one, as in {example}")
    return value


def parse(text: str) -> Expression:
    if not isinstance(text, str):
        raise MeasureError(f"a measure is named by text such as 'dbi*mixup', not {text!r:.60}.")
    try:
        tree = ast.parse(text.strip(), mode="eval")
        if len(text) > MAX_LENGTH:
            raise MeasureError(f"the measure is over the limit of {MAX_LENGTH} characters.")
        if not any(isinstance(node, ast.Name) for node in ast.walk(tree)):
            raise MeasureError(f"{text!r} names no measure. {_GRAMMAR}")
        return _expression(tree.body)
    except (SyntaxError, RecursionError, MemoryError, OverflowError):
        raise MeasureError(f"cannot read the measure {text!r:.80}. {_GRAMMAR}") from None


def names_in(text: str) -> Set[str]:
    """The measures that a text names, known or not; none if it cannot be read."""
    try:
        nodes = list(ast.walk(ast.parse(str(text).strip()[:MAX_LENGTH], mode="eval")))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return set()
    options = [node.value for node in nodes if isinstance(node, ast.keyword)]
    return {node.id for node in nodes if isinstance(node, ast.Name) and node not in options}


def _expression(node: ast.AST) -> Expression:
    if isinstance(node, ast.Name):
        return _call(node.id, [])
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
        if node.args:
            raise MeasureError(f"{node.func.id}: name each option, as in dbi(layer=-3).")
        return _call(node.func.id, node.keywords)
    if isinstance(node, ast.Attribute) and isinstance(node.value, (ast.Name, ast.Call)):
        return _part(_expression(node.value), node.attr)
    if isinstance(node, ast.Subscript) and isinstance(node.value, (ast.Name, ast.Call)):
        is_wrapped = type(node.slice).__name__ == "Index"  # as before Python 3.9
        key = _literal(vars(node.slice)["value"] if is_wrapped else node.slice)
        return _part(_expression(node.value), str(key))
    if isinstance(node, ast.BinOp) and type(node.op) in _OPERATORS:
        return _arithmetic(_expression(node.left), type(node.op), _expression(node.right))
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        inner = _expression(node.operand)
        return Expression(
            f"-{inner.operand()}",
            lambda p: -inner.number(p),
            True,
            inner.notes,
            True,
            inner.calls,
        )
    number = _literal(node)
    if type(number) not in (int, float) or not math.isfinite(number):
        raise SyntaxError
    return Expression(repr(number), lambda _: float(number))


def _call(name: str, keywords: List[ast.keyword]) -> Expression:
    entry = find(name)
    # A bare word is taken as text, which spares a layer of quotes in JSON and in the shell.
    given = {
        str(word.arg): word.value.id if isinstance(word.value, ast.Name) else _literal(word.value)
        for word in keywords
    }
    if len(given) < len(keywords):
        raise MeasureError(f"{name}: an option is given twice.")
    for key, value in given.items():
        if isinstance(entry.defaults().get(key), bool) and value in ("true", "false"):
            given[key] = value == "true"
    options = entry.resolve(given)
    spelled = ", ".join(f"{key}={value!r}" for key, value in options.items())
    text = f"{name}({spelled})" if spelled else name
    is_shadow = KIT_MEASURES.get(name, entry) is not entry
    notes = (f"{name} is your own measure here, in place of the kit's.",) if is_shadow else ()
    return Expression(
        text,
        lambda probe: probe.remember(text, lambda: entry.value(probe, options)),
        entry.signed,
        notes,
        calls=((entry, options),),
    )


def _part(whole: Expression, key: str) -> Expression:
    def value(probe: Any) -> float:
        values = whole.value(probe)
        if not isinstance(values, dict):
            raise MeasureError(f"{whole.text} is a single number, and has no part {key!r}.")
        if key not in values:
            raise MeasureError(f"{whole.text} has no value {key!r}.{nearest(key, values)}")
        return values[key]

    return whole._replace(text=whole.text + _selector(key), value=value)


def _selector(key: str) -> str:
    return f".{key}" if key.isidentifier() and not keyword.iskeyword(key) else f"[{key!r}]"


def _arithmetic(left: Expression, kind: type, right: Expression) -> Expression:
    symbol, apply = _OPERATORS[kind]
    text = f"{left.operand()} {symbol} {right.operand()}"

    def value(probe: Any) -> float:
        first, second = left.number(probe), right.number(probe)
        try:
            result = apply(first, second)
        except (ArithmeticError, ValueError):
            result = math.nan
        if not math.isfinite(result):
            raise MeasureError(f"{text}: {first:g} {symbol} {second:g} is not a finite number.")
        return result

    notes = left.notes + right.notes
    for factor, other in ((left, right), (right, left)):
        if symbol in ("*", "/") and factor.signed and names_in(other.text):
            notes += (
                f"{factor.text} can be negative, and then reverses the order of {other.text}.",
            )
    return Expression(
        text,
        value,
        left.signed or right.signed or symbol == "-",
        notes,
        True,
        left.calls + right.calls,
    )


def _literal(node: Any) -> Any:
    try:
        return ast.literal_eval(node)
    except (ValueError, TypeError):
        raise SyntaxError from None
