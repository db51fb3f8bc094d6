"""Numbers as people and programs write them in text, for topics and files alike."""

import re
from decimal import Decimal

import polars as pl

OTHER_MARK = {".": ",", ",": "."}
EITHER_WAY = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 has a decimal mark or a thousands mark

_MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "null", "none", "nil", "<na>", "\\n"),
    *("-", "--", "\u2013", "\u2014", "?", "."),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
FLAGS = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_WORDS = dict.fromkeys(_MISSING, "nan") | FLAGS
# As tables, Python and Java write a whole float. "007.0" and the room "2E10" stay as they are.
_WHOLE = r"^-?((0|[1-9][0-9]{0,30})\.0+|[1-9](\.[0-9]+)?e\+[0-9]{2}|[1-9]\.[0-9]+E[0-9]{1,2})$"
_is_whole = re.compile(_WHOLE).match
_FEW = 1000  # texts, which Python checks sooner than Polars compiles the pattern
_VALUE = re.compile(r"(?i)[-+\u2212(.$€£¥ ]*\d[-+\d.,:/' \xa0\u202fetz)%$€£¥]*( \D{1,6})?")


def is_missing(text: str) -> bool:
    return text.lower() in _MISSING


def looks_like_value(text: str) -> bool:
    """Whether this is a number, an amount or a time in some spelling, and not a word."""
    return bool(_VALUE.fullmatch(text))


def read_numbers(text: pl.Series) -> pl.Series:
    """NaN where the text says that a value is missing, and null where it is no number.

    Each text is read by itself, so "1,234" is no number: only its neighbours could tell which.
    """
    numbers = text.cast(pl.Float64, strict=False)
    if numbers.null_count() == text.null_count():
        return numbers
    rest = (numbers.is_null() & text.is_not_null()).arg_true()
    spellings = text.gather(rest).unique()
    plain = tidy(spellings)
    values = read_with_mark(plain, ".").fill_null(read_with_mark(plain, ","))
    doubtful = plain.str.contains(EITHER_WAY) & plain.str.contains(",", literal=True)
    values = values.set(doubtful, None)
    return numbers.scatter(rest, text.gather(rest).replace_strict(spellings, values))


def read_with_mark(text: pl.Series, mark: str) -> pl.Series:
    """As `read_numbers`, for `tidy` text whose decimal mark is known."""
    grouping = f"[{OTHER_MARK[mark]} ']"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}({grouping}\d{{3}})+([{mark}]\d*)?(e-2)?$")
    text = text.str.replace_all(grouping, "").zip_with(grouped, text)
    text = text.str.replace(mark, ".", literal=True).str.to_lowercase()
    return text.replace(_WORDS).cast(pl.Float64, strict=False)


def tidy(text: pl.Series) -> pl.Series:
    """Plain digits and spaces, and the sign in front."""
    plain = text.str.normalize("NFKC").str.strip_chars(" \t\r\n\0")
    plain = plain.str.replace_many(["\u2212", "\u2019"], ["-", "'"])
    return plain.str.replace(r"^\((.*\d.*)\)$|^(.*\d)-$", "-$1$2")


def read_lists(text: pl.Series) -> pl.Series:
    """Text such as `[1, 2.5]` as lists, and other text as null. An item that is no number is null.

    NumPy prints its arrays with no commas, and that is how pandas saves them in a table.
    """
    whole = pl.first()
    inner = whole.str.strip_prefix("[").str.strip_suffix("]").str.strip_chars()
    if not text.str.contains(",", literal=True).fill_null(True).all():
        spaced = inner.str.replace_all(r"\s+", ",")
        inner = pl.when(inner.str.contains(",", literal=True)).then(inner).otherwise(spaced)
    number = pl.element().str.strip_chars().cast(pl.Float64, strict=False)
    items = inner.str.split(",").list.eval(number)
    lists = pl.when(inner == "").then(pl.lit([], pl.List(pl.Float64))).otherwise(items)
    is_list = whole.str.starts_with("[") & whole.str.ends_with("]")
    return text.to_frame().select(pl.when(is_list).then(lists)).to_series()


def with_whole_numbers(text: pl.Series) -> pl.Series:
    """7.0 as 7, so that a key or a code is the same whether it was sent as an integer or not."""
    if len(text) <= _FEW and not any(map(_is_whole, text.drop_nulls().to_list())):
        return text
    if not (spelled := text.str.contains(_WHOLE)).any():
        return text
    numbers = {spelling: Decimal(spelling) for spelling in text.filter(spelled).unique()}
    return text.replace({old: str(int(new)) for old, new in numbers.items() if new == int(new)})
