"""One model's test accuracy, estimated from its training set, as often as training asks."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from pgdl.contract.errors import PgdlError
from pgdl.contract.startup import import_quietly
from pgdl.inputs.models.opening import Build
from pgdl.ranking.bench import Bench, Options
from pgdl.ranking.cross_validation import folds_for
from pgdl.ranking.estimation import fill_estimate
from pgdl.ranking.verdict import BALANCED, PLAIN, settled
from pgdl_measures.errors import NotFinite

GROWN = 10  # calls, by which a model should have left chance behind


class Estimator:
    """Call it with a model for the estimate of its test accuracy. It makes its stand-ins once.

    The arguments are those of `estimate`. With `balanced`, a call gives the balanced accuracy.
    """

    def __init__(
        self,
        data: Any,
        *,
        balanced: bool = False,
        seed: int = 0,
        label: str | None = None,
        drop: str | Sequence[str] = (),
        preprocess: Any = None,
        divide_by: float = 1.0,
        build: str | Build | None = None,
        kind: str | None = None,
        cv: Any = 5,
        groups: Any = None,
    ) -> None:
        if isinstance(preprocess, Mapping):
            raise PgdlError("an Estimator's models have no names. Give it a single preprocess.")
        self._bench = Bench(data, Options(label, drop, preprocess, divide_by, kind, build, seed))
        self._folds = folds_for(self._bench, data, cv, groups)
        self._balanced, self._calls = balanced, 0
        self._said: set[str] = set()

    def __call__(self, model: Any) -> float:
        return self._estimates(model)[BALANCED if self._balanced else PLAIN]

    def keras_callback(self) -> Any:
        """Logs both estimates after each epoch. List it before the callbacks that watch them."""
        import_quietly()
        import keras

        estimates = self._estimates

        class LogEstimates(keras.callbacks.Callback):
            def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
                logs.update(estimates(self.model))

        return LogEstimates()

    def _estimates(self, model: Any) -> dict[str, float]:
        self._calls += 1
        job = functools.partial(
            fill_estimate,
            folds=self._folds,
            balanced=self._balanced,
            is_examined=self._calls in (1, GROWN),
            is_young=self._calls < GROWN,
        )
        (row,) = settled(self._bench.rows({"model": model}, job)).values()
        found = dict(
            zip((PLAIN, BALANCED), row.estimate[:2] if row.estimate else (0.0, 0.0), strict=True)
        )
        for note in (*row.others, *row.notes):
            if isinstance(
                note.__cause__, NotFinite
            ):  # such a run should lose, and not end a search
                note = UserWarning("the model's outputs are NaN or infinite, so its estimate is 0.")
            elif note.__cause__:
                raise note.__cause__
            if str(note) not in self._said:
                self._said.add(str(note))
                warnings.warn(note, stacklevel=3)
        return found
