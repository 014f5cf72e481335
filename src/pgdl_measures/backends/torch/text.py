"""A text classifier, seen from its word vectors, which unlike token ids can be interpolated.

The data holds (id, mask, segment) for each position. A measure sees each position's vector with the
mask and the segment behind it, so whatever it does to an example carries those two along.
"""

import contextlib
import inspect
from typing import Any, Dict, Iterator, Tuple

import numpy as np
import torch
from torch.overrides import handle_torch_function, has_torch_function

from ...errors import MeasureError, WrongShape
from ..layout import Layout
from .network import TorchNetwork
from .plain_copy import Arguments, Disagreement, scores_in
from .roles import as_array
from .state import borrowed, unwrapped

# An interpolation attends to either text, unless that text's share is below this.
LEAST_SHARE = 0.25
_CANNOT_INTERPOLATE = (
    "in more ways than by their vectors, so measures cannot mix them. `estimate` works on any "
    "model if it is given the texts themselves."
)


def word_vectors(vectors: Any, table: Any) -> Any:
    """Stands in the place of the lookup, as a function that `watching` sees."""
    if has_torch_function((vectors,)):
        return handle_torch_function(word_vectors, (vectors,), vectors, table)
    return vectors.clone()


def takes_segments(model: Any) -> bool:
    parameters = inspect.signature(model.forward).parameters.values()
    return any(
        parameter.name == "token_type_ids" or parameter.kind is parameter.VAR_KEYWORD
        for parameter in parameters
    )


class TextNetwork(TorchNetwork):
    reads_text = True

    def __init__(self, model: Any, x: np.ndarray, longest: int) -> None:
        model = unwrapped(model)
        owner = next(
            (module for module in model.modules() if hasattr(module, "get_input_embeddings")), None
        )
        if owner is None:
            raise MeasureError(
                "token ids with a mask need a model with get_input_embeddings(), "
                "as Hugging Face's have."
            )
        self._lookup = owner.get_input_embeddings()
        config = getattr(owner, "config", None)
        self._pad_id = getattr(config, "pad_token_id", None)
        # The config's special ids that have yet to be met, within a text and at its end.
        self._untried = [
            (name, value, is_last)
            for name, value in getattr(config, "__dict__", {}).items()
            if name.endswith("_token_id") and isinstance(value, int)
            for is_last in (False, True)
        ]
        self._takes_segments = takes_segments(model)
        self._model = model
        self._device = self._lookup.weight.device
        # The mask is as large as a vector's entries, so that it sets neither range nor variance.
        self._unit = float(self._lookup.weight.detach()[:1000].float().std())
        x = self._with_mask(x)
        self._require_known(x)
        order = np.argsort(x[..., 1].sum(axis=1), kind="stable")
        self._tokens = x[np.stack([order, order[::-1]], axis=1).ravel()[:17]]  # short, long, short
        # Without their padding, so that its amount changes no value, if that changes no output.
        for self._longest in dict.fromkeys([longest, 0]):
            seen = self._longest or x.shape[1], self._lookup.weight.shape[1] + 2
            with contextlib.suppress(WrongShape, Disagreement):
                super().__init__(model, Layout(seen, seen), self._vectors(self._tokens))
                break
        else:
            raise MeasureError(
                f"the model reads its token ids or their padding {_CANNOT_INTERPOLATE} A wrong "
                "pad_token_id in its config has this effect too."
            )
        shortest = self._tokens[:1]
        as_given = shortest[:, shortest[0, :, 0] >= 0]  # the kit's own padding is below zero
        if as_given.size < shortest.size and not self._agrees_on(shortest, as_given):
            raise MeasureError(
                "padding changes this model's outputs, and the measures would see texts padded to "
                "the longest. Give them tokenized, and padded as in training."
            )

    def as_seen(self, x: np.ndarray) -> np.ndarray:
        x = self._with_mask(x)
        self._require_known(x)
        self._require_plain_special_ids(x)
        return self._vectors(x)

    def _require_plain_special_ids(self, x: np.ndarray) -> None:
        """A model may look for one, as for an end of text that is also its pad."""
        attended = x[..., 1] > 0
        is_end = attended.cumsum(axis=1) == attended.sum(axis=1, keepdims=True)
        for name, special, is_last in list(self._untried):
            text = x[((x[..., 0] == special) & attended & (is_end == is_last)).any(axis=1)][:1]
            if len(text):
                if not self._agrees_on(text, text):
                    raise MeasureError(
                        f"a text holds the {name} {special}, and the model reads such ids "
                        f"{_CANNOT_INTERPOLATE}"
                    )
                self._untried.remove((name, special, is_last))

    def _agrees_on(self, tokens: np.ndarray, plain: np.ndarray) -> bool:
        x = self._tensor(self._vectors(tokens))
        with self._borrowed(), self._arguments(x) as (_, _, named):
            scores = scores_in(self._model(**named))
        return self._agrees(scores, [self._plain_call(plain)])

    def _vectors(self, x: np.ndarray) -> np.ndarray:
        if self._longest:
            attended = np.argsort(-x[..., 1:2], axis=1, kind="stable")[:, : self._longest]
            x = np.take_along_axis(x, attended, axis=1)
        ids = np.asarray(x[..., 0] * x[..., 1], np.int64)
        with borrowed(self._lookup, self._device):
            vectors = as_array(self._lookup(torch.from_numpy(ids).to(self._device)))
        seen = np.concatenate([vectors, self._unit * x[..., 1:]], axis=-1, dtype=np.float32)
        seen *= x[..., 1:2]
        return np.asarray(seen)

    def _require_known(self, x: np.ndarray) -> None:
        largest = int(x[..., 0].max())
        count = len(self._lookup.weight)
        if largest >= count:
            raise MeasureError(
                f"found the token id {largest}, but the model has {count}. Use its own tokenizer."
            )

    def _own_tensors(self, widened: bool) -> Dict[str, Any]:
        """The table of vectors is the one that the lookup applies, with any adapter."""
        own = super()._own_tensors(widened)
        table = self._lookup.weight
        if hasattr(self._lookup, "base_layer") and self._state is None:
            name = next(name for name, weight in self._model.named_parameters() if weight is table)
            with borrowed(self._lookup, self._device):
                own[name] = self._lookup(torch.arange(len(table)).to(self._device)).to(own[name])
        return own

    def _with_mask(self, x: np.ndarray) -> np.ndarray:
        """Ids that come alone are masked where they are padding."""
        return x if x.ndim == 3 else np.stack([x, x != self._pad_id, 0 * x], axis=-1)

    @contextlib.contextmanager
    def _arguments(self, x: Any) -> Iterator[Tuple[Any, Tuple[Any, ...], Dict[str, Any]]]:
        vectors = x[..., :-2].to(self._precision)
        marks = x[..., -2:].detach() / self._unit
        mask = marks[..., 0] > LEAST_SHARE
        mask[:, 0] |= ~mask.any(dim=1)  # attention over nothing is not a number
        # Some models find positions and the last token by where the ids are not padding.
        pad = self._pad_id or 0
        ids = torch.where(mask, pad + 1, pad)
        segments = (marks[..., 1] > marks[..., 0] / 2) & mask
        vars(self._lookup)["forward"] = lambda _: word_vectors(vectors, self._lookup.weight)
        yield vectors, (), self._named(ids, mask, segments)

    def _named(self, ids: Any, mask: Any, segments: Any) -> Dict[str, Any]:
        named = {"input_ids": ids.long(), "attention_mask": mask.long()}
        return (
            {**named, "token_type_ids": segments.long()}
            if self._takes_segments and segments.any()
            else named
        )

    def _plain_arguments(self, rows: np.ndarray) -> Iterator[Arguments]:
        yield self._plain_call(self._tokens[rows])

    def _plain_call(self, tokens: np.ndarray) -> Arguments:
        ids, mask, segments = self._tensor(tokens).unbind(-1)
        return (), self._named(torch.where(ids >= 0, ids, self._pad_id or 0), mask, segments)
