"""What a user's text stands for: a row's name, a sweep of options, or a measure's columns."""

import ast
import itertools
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pgdl.contract.errors import PgdlError
from pgdl.running.result import Result
from pgdl.support.notes import NoValue
from pgdl_measures.expression import MAX_LENGTH
from pgdl_measures.registry import find

MOST_VARIANTS = 200
Column = Sequence[Mapping[Any, Result]]  # for each seed, by model


def split_name(text: str) -> tuple[str, str]:
    """Split `Ours=mine(layer=2)` into its name and the rest. Without one, the name is empty."""
    # A name may hold brackets of its own, as in "Ours (deep)", but no open one.
    match = re.fullmatch(r"((?:[^=()]|\([^=()]*\))+)=(.+)", text, re.S)
    return (match[1].strip(), match[2].strip()) if match else ("", text)


def add_named(rows: dict[str, Any], name: str, source: Any) -> None:
    if rows.setdefault(name, source) != source:
        raise PgdlError(f"two rows are both named {name!r}. Give each a name of its own, as NAME=.")


def variants(given: str) -> dict[str, str]:
    """Return the expressions that a text stands for, by name.

    `dbi(layer=[0, 1])` is `dbi(layer=0)` and `dbi(layer=1)`. Any other expression is itself.
    """
    name, text = split_name(given)
    try:
        tree = ast.parse(text.strip()[:MAX_LENGTH], mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return {name or text: text}  # whose fault `parse` tells
    swept = [
        (word, word.value.elts)
        for call in ast.walk(tree)
        if isinstance(call, ast.Call) and isinstance(call.func, ast.Name)
        for word in call.keywords
        if isinstance(word.value, ast.List)
        and not isinstance(find(call.func.id).defaults().get(str(word.arg)), list | tuple)
    ]
    if not swept:
        return {name or text: text}
    if not 0 < (count := math.prod(len(choices) for _, choices in swept)) <= MOST_VARIANTS:
        raise PgdlError(f"{text}: stands for {count} measures. Give from 1 to {MOST_VARIANTS}.")
    texts = {}
    for chosen in itertools.product(*(choices for _, choices in swept)):
        for (word, _), value in zip(swept, chosen, strict=True):
            word.value = value
        options = ", ".join(ast.unparse(word) for word, _ in swept)
        texts[f"{name}({options})" if name else ast.unparse(tree)] = ast.unparse(tree)
    return texts


def named_texts(given: Sequence[str]) -> dict[str, str]:
    """Return every expression that some texts stand for, by name."""
    texts: dict[str, str] = {}
    for text in given:
        for name, variant in variants(text).items():
            add_named(texts, name, variant)
    return texts


def columns_of(name: str, results: Column) -> dict[str, Column]:
    """Return a measure's column, or a column `name.key` for each key if it gave dicts."""
    values = (result.value for seed in results for result in seed.values())
    keys = dict.fromkeys(key for value in values if isinstance(value, dict) for key in value)

    def part(result: Result, key: str) -> Result:
        if isinstance(result.value, dict) and key in result.value:
            return replace(result, value=result.value[key])
        return replace(result, value=None, error=result.error or NoValue(f"it gave no {key!r}."))

    parts: dict[str, Column] = {
        f"{name}.{key}": [
            {model: part(own, key) for model, own in seed.items()} for seed in results
        ]
        for key in keys
    }
    return parts or {name: results}
