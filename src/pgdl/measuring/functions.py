"""Plain functions as measures, for the length of one call."""

import contextlib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from pgdl.contract.errors import PgdlError
from pgdl_measures import Probe
from pgdl_measures.registry import MEASURES, Measure


@contextlib.contextmanager
def as_texts(measures: Any, data: Any) -> Iterator[list[str]]:
    """Yield a text for each measure, whether it is given as one or as a function."""
    if isinstance(measures, Mapping):
        named = list(measures.items())
    else:
        listed = [measures] if isinstance(measures, str) or callable(measures) else measures
        named = [(_name_of(measure) if callable(measure) else "", measure) for measure in listed]
    with contextlib.ExitStack() as stack:
        texts = []
        for name, measure in named:
            text = stack.enter_context(_registered(measure, data)) if callable(measure) else measure
            if not isinstance(text, str):
                raise PgdlError(
                    f"a measure is a function, or text such as 'dbi*mixup', not {text!r:.60}."
                )
            if "=" in str(name):
                raise PgdlError(f"a measure's name cannot hold '=', as {name!r} does.")
            texts.append(f"{name}={text}" if name else text)
        yield texts


def _name_of(function: Any) -> str:
    return str(getattr(getattr(function, "func", function), "__name__", type(function).__name__))


@contextlib.contextmanager
def _registered(function: Callable[..., Any], data: Any) -> Iterator[str]:
    """Yield the name that an expression can call a function by."""
    plain = getattr(function, "func", function)
    known = next((own for own in MEASURES.values() if own.function is plain), None)
    parameters = inspect.signature(function).parameters.values()
    needed = sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters)
    if needed not in (1, 2):
        raise PgdlError(f"{_name_of(function)}: a measure takes (probe), or (model, dataset).")

    def of_probe(probe: Probe) -> Any:
        return function(probe) if needed == 1 else function(probe.model, data)

    name = re.sub(r"\W", "", _name_of(function).replace("<lambda>", "function"))
    while name in MEASURES:
        name += "_"
    measure = known or Measure(name, of_probe, None, False, {})
    MEASURES[name] = measure._replace(name=_name_of(function), function=of_probe)
    try:
        yield name
    finally:
        del MEASURES[name]
