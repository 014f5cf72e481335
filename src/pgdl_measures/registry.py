"""The table of measures, and the checking of their options."""

import functools
import inspect
import math
from typing import Any, Callable, Dict, List, Mapping, NamedTuple, Optional, Tuple, Union

from .errors import MeasureError, NotApplicable, nearest

Value = Union[float, Dict[str, float]]
Function = Callable[..., Any]


class Between(NamedTuple):
    low: float
    high: float = math.inf


Limit = Union[Between, Tuple[str, ...]]
SHARE = Between(0, 1)
_NEEDS = (None, "images", "initial_weights")
_FRAMEWORKS = (None, "keras", "torch")


class Measure(NamedTuple):
    name: str
    function: Function
    needs: Optional[str]
    signed: bool
    limits: Dict[str, Limit]
    slow: bool = False  # if so, a comparison runs it only when it is named
    framework: Optional[str] = None

    def defaults(self) -> Dict[str, Any]:
        options = list(inspect.signature(self.function).parameters.values())[1:]
        return {option.name: option.default for option in options}

    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").split("\n")[0]

    def resolve(self, given: Dict[str, Any]) -> Dict[str, Any]:
        """Every option's value, the given ones checked."""
        options = self.defaults()
        for name, value in given.items():
            if name not in options:
                raise MeasureError(
                    f"{self.name} has no option {name!r}.{nearest(name, options)} "
                    f"Its options: {', '.join(options) or 'none'}."
                )
            expected = self._unmet(name, value, options[name])
            if expected:
                hint = (
                    nearest(value, map(str, self.limits.get(name, ())))
                    if isinstance(value, str)
                    else ""
                )
                raise MeasureError(f"{self.name}: {name} must be {expected}, not {value!r}.{hint}")
            options[name] = float(value) if type(options[name]) is float else value
        return options

    def _unmet(self, name: str, value: Any, default: Any) -> Optional[str]:
        if name == "layer":
            fits = value == default or type(value) in (int, str)
            return None if fits else "a layer's index or name"
        kinds = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
        kind = type(default)
        if kind in kinds and type(value) is not kind and (kind, type(value)) != (float, int):
            return kinds[kind]
        limit = self.limits.get(name, Between(2) if name == "samples" and kind is int else None)
        if isinstance(limit, Between):
            top = f" and at most {limit.high:g}" if limit.high < math.inf else ""
            inside = math.isfinite(value) and limit.low <= value <= limit.high
            return None if inside else f"at least {limit.low:g}{top}"
        return None if limit is None or value in limit else "one of " + ", ".join(map(repr, limit))

    def value(self, probe: Any, options: Dict[str, Any]) -> Value:
        try:
            if self.needs == "images" and len(probe.input_shape) != 3:
                hint = " If they are, give kind='images'." if len(probe.input_shape) == 2 else ""
                raise NotApplicable(
                    f"it needs images, but inputs have shape {probe.input_shape}.{hint}"
                )
            if self.needs == "initial_weights":
                probe.initial_weights()
            with probe.measuring(None):
                result = self.function(probe, **options)
        except NotApplicable as reason:
            raise NotApplicable(f"{self.name} does not apply: {reason}") from None
        except MeasureError as error:
            raise MeasureError(f"{self.name}: {error}") from None
        if isinstance(result, Mapping) and result:
            return {str(key): _finite(f"{self.name}.{key}", part) for key, part in result.items()}
        return _finite(self.name, result)


def _finite(name: str, result: Any) -> float:
    try:
        value = float(result.item() if hasattr(result, "item") else result)
    except (TypeError, ValueError, RuntimeError):
        raise MeasureError(
            f"{name} returned {result!r:.60}. It must return a number, or a dict of numbers."
        ) from None
    if not math.isfinite(value):
        raise MeasureError(f"{name} came out as {value}. Check the weights and inputs.")
    return value


MEASURES: Dict[str, Measure] = {}
KIT_MEASURES: Dict[str, Measure] = {}  # a user's measure takes the place of one of its name


def measure(
    function: Optional[Function] = None,
    *,
    needs: Optional[str] = None,
    signed: bool = False,
    limits: Optional[Dict[str, Limit]] = None,
    slow: bool = False,
    framework: Optional[str] = None,
) -> Any:
    """Register a function of a `Probe` as a measure, under the function's name.

    The function returns a number, of which a larger one predicts a larger generalization gap. It
    may instead return a dict of numbers, whose keys become the columns `name.key`. Every argument
    after the probe is an option, and needs a default.

    Parameters
    ----------
    function : callable
        The measure, where the decorator is used without arguments.
    needs : {"images", "initial_weights"}, optional
        What it cannot do without. Elsewhere it has no value, and the reason is given.
    signed : bool
        Whether it can be negative, which matters in a product of measures.
    limits : dict, optional
        For an option that is text, the tuple of values that it may take.
    slow : bool
        If true, `pgdl compare` runs it only when it is named.
    framework : {"keras", "torch"}, optional
        What `probe.model` is. With "torch", a Keras model is converted to an `nn.Sequential`.

    Returns
    -------
    callable
        The function, which can still be called with a probe.

    Examples
    --------
    >>> from pgdl_measures import measure
    >>> @measure
    ... def doubt(probe, *, samples=500):
    ...     return -probe.sample_logits(samples).max(axis=1).mean()
    """

    def register(function: Function) -> Function:
        function = _in_framework(function, framework) if framework else function
        entry = Measure(function.__name__, function, needs, signed, limits or {}, slow, framework)
        if needs not in _NEEDS:
            raise MeasureError(f"{entry.name}: needs must be one of {_NEEDS}, not {needs!r}.")
        if framework not in _FRAMEWORKS:
            raise MeasureError(
                f"{entry.name}: framework must be one of {_FRAMEWORKS}, not {framework!r}."
            )
        if any(default is inspect.Parameter.empty for default in entry.defaults().values()):
            raise MeasureError(f"{entry.name}: give every option after the probe a default.")
        MEASURES[entry.name] = entry
        if str(function.__module__).startswith(f"{__package__}."):
            KIT_MEASURES[entry.name] = entry
        return function

    return register(function) if function else register


def _in_framework(function: Function, framework: str) -> Function:
    @functools.wraps(function)
    def call(probe: Any, *arguments: Any, **options: Any) -> Any:
        with probe.measuring(framework):
            return function(probe, *arguments, **options)

    return call


def find(name: str) -> Measure:
    if name not in MEASURES:
        raise MeasureError(
            f"unknown measure {name!r}.{nearest(name, MEASURES)} `pgdl measures` lists them all, "
            "and --plugin (plugins=) adds your own."
        )
    return MEASURES[name]


def quick_measures() -> List[str]:
    return [name for name, entry in MEASURES.items() if not entry.slow]
