"""One cell of a table: its text for comparing, and the numbers that it could mean."""

import re
import unicodedata
from collections.abc import Iterable
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

import numpy as np

from pgdl.contract.errors import PgdlError, suggestion

PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
BLANKS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "-"}
SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])$")
_INFINITE = re.compile(r"[+-]?inf(inity)?", re.I)
_WHOLE_NUMBERS = re.compile(r"[1-9]\d*(, ?[1-9]\d*)+")


def _style(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[+-]?[1-9]\d{{0,2}}([{thousands}])\d{{3}}(\1\d{{3}})*([{decimal}]\d+)?"
    return re.compile(PLAIN.replace(r"\.", f"[{decimal}]") + "|" + grouped)


_POINT = _style(".", ", '")
_COMMA = _style(",", ". '")


class Readings(NamedTuple):
    """The number that a cell means with a decimal point, and with a decimal comma."""

    point: float | None
    comma: float | None


def readings(cell: str) -> Readings:
    text = (
        _narrowed(cell)
        .replace("\N{MINUS SIGN}", "-")
        .replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    )
    scale = 100 if text.endswith("%") else 1
    text = text.removeprefix("'").removesuffix("%").strip()
    if _INFINITE.fullmatch(text):
        return Readings(float(text), float(text))
    point = float(re.sub("[, ']", "", text)) if _POINT.fullmatch(text) else None
    comma = float(re.sub("[. ']", "", text).replace(",", ".")) if _COMMA.fullmatch(text) else None
    return Readings(*(None if number is None else number / scale for number in (point, comma)))


def unrounded(levels: list[Any]) -> list[Any]:
    """With fractions that differ only by rounding to float32 in the shortest of their forms."""
    fractions = {n for n in levels if isinstance(n, float) and 1e-37 < abs(n) < 2**23 and n % 1}
    forms = {np.float32(n): n for n in sorted(fractions, key=lambda n: (-len(str(n)), n))}
    return [forms[np.float32(n)] if isinstance(n, float) and n in fractions else n for n in levels]


def may_be_list(cell: str) -> bool:
    """As in 64,32 for the widths of two layers."""
    return bool(_WHOLE_NUMBERS.fullmatch(cell))


def folded(text: str) -> str:
    """A form in which two spellings of one word are equal. It is compared, and never stored."""
    return _narrowed(text).casefold()


def name_key(name: str) -> str:
    """The same for a column's name, in which a space, _ and - are also alike."""
    return re.sub(r"[\s_-]+", "_", folded(name).strip())


def matching(name: Any, columns: Iterable[Any], is_wild: bool = True) -> list[Any]:
    """Return the columns of that name, or else those that it matches if * and ? are wild."""
    keys = {column: name_key(str(column)) for column in columns}
    wanted = name_key(str(name))
    exact = [column for column, key in keys.items() if key == wanted]
    if exact or not is_wild:
        return exact
    return [column for column, key in keys.items() if fnmatchcase(key, wanted.replace("[", "[[]"))]


def names_in(given: str | Iterable[str] | None) -> list[str]:
    """Return the names in a text such as "width,lr", or in several such texts."""
    texts = [given] if isinstance(given, str) else given or ()
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def find_column(name: Any, columns: Iterable[Any], where: Any) -> Any:
    """Return a table's own spelling of a column's name."""
    names = list(columns)
    alike = matching(name, names, is_wild=False)
    if not alike:
        advice = suggestion(str(name), map(str, names))
        raise PgdlError(f"{where}: no column is named {name!r}. {advice}")
    if len(alike) > 1 or names.count(alike[0]) > 1:
        raise PgdlError(
            f"{where}: two columns are named {alike[0]!r} and {alike[-1]!r}. Rename one."
        )
    return alike[0]


def _narrowed(text: str) -> str:
    """With wide letters and odd spaces made plain. Unlike NFKC, it keeps 10² apart from 102."""
    if text.isascii():
        return text
    return "".join(
        unicodedata.normalize("NFKC", character)
        if character.isspace()
        or unicodedata.decomposition(character).startswith(("<wide>", "<narrow>"))
        else character
        for character in unicodedata.normalize("NFC", text)
    )
