"""Watching the functions that a forward pass calls.

A module may be shared or absent, as with a bare `F.relu`, but every layer ends in one function.
"""

import collections
import contextlib
import itertools
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Tuple

import torch
from torch.overrides import TorchFunctionMode


class CallKey(NamedTuple):
    """Finds the same call again in another pass."""

    module: str
    function: str
    occurrence: int


class Call(NamedTuple):
    key: CallKey
    function: Callable[..., Any]
    args: Tuple[Any, ...]
    kwargs: Dict[str, Any]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def argument(self, place: int, name: str) -> Any:
        return self.args[place] if place < len(self.args) else self.kwargs.get(name)

    def tensors(self) -> List[Any]:
        return tensors_in([self.args, self.kwargs])

    def given(self, others: Dict[int, Any]) -> "Call":
        """The same call with other tensors at these places among `tensors()`."""
        places = itertools.count()

        def swapped(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: swapped(item) for key, item in value.items()}
            if isinstance(value, (list, tuple)) and tensors_in(value):
                return type(value)(map(swapped, value))
            return others.get(next(places), value) if isinstance(value, torch.Tensor) else value

        return self._replace(args=swapped(self.args), kwargs=swapped(self.kwargs))


def tensors_in(value: Any) -> List[Any]:
    if isinstance(value, (list, tuple, dict)):
        items = value.values() if isinstance(value, dict) else value
        return [tensor for item in items for tensor in tensors_in(item)]
    return [value] if isinstance(value, torch.Tensor) else []


class _Watcher(TorchFunctionMode):
    def __init__(self, visit: Callable[[Call], Any]) -> None:
        super().__init__()
        self.modules = [""]
        self._visit = visit
        self._counts: Dict[Tuple[str, str], int] = collections.Counter()

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        place = self.modules[-1], getattr(function, "__name__", "").strip("_")
        self._counts[place] += 1
        return self._visit(Call(CallKey(*place, self._counts[place]), function, args, kwargs or {}))

    def entering(self, name: str) -> Callable[..., None]:
        return lambda *_: self.modules.append(name)

    def leaving(self, *_: Any) -> None:
        self.modules.pop()


@contextlib.contextmanager
def watching(model: Any, visit: Callable[[Call], Any]) -> Iterator[None]:
    """Have `visit` make each call, and give its result. The model must be `borrowed`."""
    watcher = _Watcher(visit)
    for name, module in model.named_modules():
        if not isinstance(module, torch.jit.ScriptModule):
            module.register_forward_pre_hook(watcher.entering(name))
            module.register_forward_hook(watcher.leaving)
    with watcher:
        yield
