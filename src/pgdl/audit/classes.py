"""An audit's one list of classes, and the answers of the models that are not on it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from pgdl.audit.decision import POINT
from pgdl.contract.errors import PgdlError, listing
from pgdl.metrics import Metric
from pgdl.support.cells import folded

UNCONFIRMED = 20  # labelled rows with some answer, after which one of them should have that label
STRAY = 0.05  # of an answer's count in another model, below which a model does not share it
HOW_TO_SETTLE = (
    "Say what an answer means with --map 'ANSWER=CLASS' (map=), or list all the classes with "
    "--classes A,B (classes=), so that any other answer is wrong. If a column is no model, name "
    "the models with --model (models=)."
)


class Vocabulary(NamedTuple):
    """The distinct answers of some models. A prediction is a position among them, or -1."""

    models: list[Any]
    classes: list[Any]
    others: list[Any]  # which come after the classes. One becomes a class if a label names it
    is_declared: bool  # whether the user gave the classes

    def require_settled(
        self, predictions: np.ndarray, metric: Metric, rows: np.ndarray, labels: Sequence[Any]
    ) -> None:
        """Stop where answers that may be classes in disguise could move a model's estimate.

        `labels` are the names of the classes that the labels of these `rows` have shown.
        """
        if self.is_declared:
            return
        answers = [*self.classes, *self.others]
        counts = np.array(
            [np.bincount(own + 1, minlength=len(answers) + 1)[1:] for own in predictions]
        )
        sizes = counts[:, : len(self.classes)]
        is_doubted = np.arange(len(answers)) >= len(self.classes)
        if len(rows):
            for own in predictions[:, rows]:
                is_doubted |= np.bincount(own + 1, minlength=len(answers) + 1)[1:] >= UNCONFIRMED
            is_doubted &= ~np.isin([*map(class_key, answers)], [*map(class_key, labels)])
        else:
            is_doubted &= ~self._await_labels(counts)
        # Other metrics than accuracy divide by the size of a class.
        scale = (
            predictions.shape[1] if metric == Metric() or not sizes.size else 2 * sizes.max(0).min()
        )
        lines = []
        for model, own in zip(self.models, counts * is_doubted, strict=True):
            if own.sum() >= max(1, POINT * scale):
                commonest = np.argsort(-own, kind="stable")[: np.count_nonzero(own)]
                lines.append(
                    f"  {model}: " + listing([f"{answers[a]!r} ({own[a]})" for a in commonest], 8)
                )
        if lines:
            known = [name for name, doubted in zip(answers, is_doubted, strict=True) if not doubted]
            start = (
                "these answers may not be classes, and would count as wrong. The classes so far "
                f"are {listing(known, 20) or 'none'}."
            )
            raise PgdlError("\n".join([start, *lines, HOW_TO_SETTLE]))

    def _await_labels(self, counts: np.ndarray) -> np.ndarray:
        """Mark the answers that may be a class which the other models never predict.

        That is a model's only other answer, as common as its classes and unlike any of them.
        """
        classes = len(self.classes)
        marks = np.zeros(counts.shape[1], bool)
        for own in counts if classes and len(self.others) == 1 else ():
            is_unlike = not any(
                len(_letters(c)) > 0 and _letters(c) in _letters(self.others[0])
                for c in self.classes
            )
            marks[-1] |= is_unlike and 0 < 0.75 * own[:classes].min() <= own[-1]
        return marks


def vocabulary_of(
    answers: Mapping[Any, Mapping[Any, int]],
    declared: Sequence[Any] | None,
    renamed: Mapping[Any, Any],
) -> tuple[Vocabulary, dict[Any, list[int]]]:
    """Return the vocabulary, and for each model the positions in it of its distinct `answers`.

    Those come with their counts. Unless `declared`, the classes are those that most models give.
    """
    key_of = _keys_apart(declared or ())
    targets = {key_of(answer): name for answer, name in renamed.items()}
    targets = {key: name for key, name in targets.items() if key != key_of(name)}
    meant = {model: [targets.get(key_of(a), a) for a in own] for model, own in answers.items()}
    spellings: dict[str, Any] = {}
    counts: dict[str, Counter[Any]] = defaultdict(Counter)  # of each answer, by model
    for name in declared or ():
        spellings.setdefault(key_of(name), name)
    for model, names in meant.items():
        for name, count in zip(names, answers[model].values(), strict=True):
            spellings.setdefault(key_of(name), name)
            counts[key_of(name)][model] += count
    spellings.pop("", None)

    if declared:
        classes = list(dict.fromkeys(map(key_of, declared)))
    else:
        shared = [key for key in spellings if 2 * _users(counts[key]) > len(meant)]
        shared.sort(key=lambda key: counts[key].total())
        # Of "positive" and "Positive.", the rarer is in doubt even if every model gives both.
        commonest = {_letters(key) or key: key for key in shared}
        # An answer that something is mapped to is a class, unless it is a typing mistake.
        given = {key_of(answer) for own in answers.values() for answer in own}
        kept = {*commonest.values(), *(given & set(map(key_of, renamed.values())))}
        classes = [key for key in spellings if key in kept]
    if strays := [name for name in renamed.values() if key_of(name) not in (*classes, "")]:
        raise PgdlError(f"{strays[0]!r} is not one of the classes: {listing(classes, 20)}.")
    for model, names in meant.items():
        if not any(map(key_of, names)):
            raise PgdlError(f"{model} has no predictions. Leave it out with --drop (drop=).")
        if declared and {*classes}.isdisjoint(map(key_of, names)):
            raise PgdlError(
                f"{model} answers {listing(names, 8)}, and never one of the classes. Say what "
                "those mean with --map 'ANSWER=CLASS' (map=). An array of probabilities answers "
                "with the numbers of its columns."
            )
    others = [key for key in spellings if key not in classes]
    positions = {key: position for position, key in enumerate([*classes, *others])}
    vocabulary = Vocabulary(
        list(answers),
        [spellings[k] for k in classes],
        [spellings[k] for k in others],
        bool(declared),
    )
    return vocabulary, {
        model: [positions.get(key_of(name), -1) for name in names] for model, names in meant.items()
    }


def _users(counts: Counter[Any]) -> int:
    """Count the models that give an answer, but not those for which it is a stray one."""
    return sum(count >= STRAY * max(counts.values()) for count in counts.values())


def _keys_apart(declared: Sequence[Any]) -> Callable[[Any], str]:
    """Return `class_key`, except that it keeps apart any declared classes such as a and A."""
    spellings = {str(name).strip() for name in declared}
    counts = Counter(map(class_key, spellings))
    alike = {text for text in spellings if counts[class_key(text)] > 1}

    def key_of(answer: Any) -> str:
        text = str(answer).strip()
        return repr(text) if text in alike else class_key(answer)

    return key_of


def class_key(answer: Any) -> str:
    """Return what two spellings of a class share, such as Spam and spam, or 1, 1.0 and True."""
    text = folded(str(answer)).strip()
    text = {"false": "0", "true": "1"}.get(text, text)
    return str(int(Decimal(text))) if re.fullmatch(r"[+-]?\d{1,30}(\.0*)?", text) else text


def class_positions(names: Sequence[Any], classes: Sequence[Any]) -> list[int | None]:
    """Return where each name is among the classes: as it is spelled, or else as it reads."""
    spelled = {str(name): position for position, name in enumerate(classes)}
    keyed = {class_key(name): position for position, name in reversed([*enumerate(classes)])}
    return [spelled.get(str(name), keyed.get(class_key(name))) for name in names]


def _letters(answer: Any) -> str:
    """Return a word without its punctuation, and nothing for a number or a sign."""
    key = class_key(answer)
    return re.sub(r"[\W_]", "", key) if re.search(r"[^\W\d_]", key) else ""
