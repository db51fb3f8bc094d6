"""How a setting is declared: once, with its type, range, default and meaning."""

import contextlib
import difflib
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from typing import Any, Literal, Self, TypeVar, cast, get_args, get_origin

import msgspec

from flink_isca.errors import SettingsError

_MOST_CACHED = 64
_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
_DURATION = re.compile(rf"(\d+\.?\d*)\s*({'|'.join(_UNITS)})?")


class Duration(float):
    """Seconds. Infinity means "off"."""

    @classmethod
    def parse(cls, given: object) -> Self:
        if isinstance(given, timedelta):
            given = given.total_seconds()
        elif isinstance(given, str):
            text = given.strip().lower()
            if text == "off":
                given = math.inf
            elif match := _DURATION.fullmatch(text):
                given = float(match[1]) * _UNITS[match[2] or "s"]
        if isinstance(given, bool) or not isinstance(given, int | float) or not given >= 0:
            raise ValueError(
                f'Expected seconds, text such as "90s" or "7h", or "off", got {given!r}'
            )
        return cls(given)

    def __str__(self) -> str:
        if math.isinf(self):
            return "off"
        unit = next((unit for unit in "dhm" if self and self % _UNITS[unit] == 0), "s")
        return f"{self / _UNITS[unit]:.15g}{unit}"


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of settings. A field's meaning is the `description` of its `msgspec.Meta`."""


S = TypeVar("S", bound=Section)
F = TypeVar("F", bound=Callable[..., Any])


def by_identity(function: F) -> F:
    """Cache a function of settings. They never change, but may hold tables, which have no hash."""
    known: dict[tuple[int, ...], tuple[Any, Any]] = {}

    @functools.wraps(function)
    def cached(*arguments: Any) -> Any:
        if not (found := known.get(key := tuple(map(id, arguments)))):
            if len(known) >= _MOST_CACHED:
                known.clear()
            # While the arguments are kept, no other object can have their ids.
            found = known[key] = function(*arguments), arguments
        return found[0]

    return cast(F, cached)


def validate(section: type[S], given: Mapping[str, Any]) -> S:
    """Turn plain values, from keywords, TOML or the command line, into checked settings."""
    try:
        return msgspec.convert(
            given, section, strict=False, dec_hook=lambda _, value: Duration.parse(value)
        )
    except msgspec.ValidationError as error:
        raise SettingsError(_explain(str(error), section, given)) from None


def _explain(complaint: str, section: type[Section], given: Any) -> str:
    """Add to msgspec's complaint what it leaves out: the value, or the name that was meant."""
    problem, _, where = complaint.partition(" - at `$.")
    where = where.removesuffix("`")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem):
        name = f"{where}.{unknown[1]}".removeprefix(".")
        known = {path.rpartition(".")[2]: path for path, _ in declarations(section)}
        guess = difflib.get_close_matches(unknown[1], known, n=1)
        hint = f" Did you mean {known[guess[0]]}?" if guess else ""
        return f"There is no setting {name}.{hint}"
    if not where:
        return problem
    with contextlib.suppress(LookupError, TypeError):
        for step in re.findall(r"\w+", where):
            given = given[int(step) if step.isdigit() else step]
        if problem.startswith("Invalid enum"):
            field = dict(declarations(section))[re.sub(r"\[\d+]", "", where)]
            problem = f"Expected one of {', '.join(map(repr, _choices(field.type)))}"
        if not isinstance(given, Mapping):
            problem = f"{problem.partition(', got')[0]}, got {given!r}"
    return f"{where}: {problem.replace('`', '')}"


def declarations(section: type[Section]) -> Iterator[tuple[str, msgspec.structs.FieldInfo]]:
    """Every setting in and below `section`, by its dotted name."""
    for field in msgspec.structs.fields(section):
        yield field.name, field
        if inner := _section_in(field.type):
            yield from ((f"{field.name}.{path}", leaf) for path, leaf in declarations(inner))


def meaning(field: msgspec.structs.FieldInfo) -> str:
    notes = (note for note in get_args(field.type) if isinstance(note, msgspec.Meta))
    return next((note.description for note in notes if note.description), "")


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _section_in(annotation: Any) -> type[Section] | None:
    if isinstance(annotation, type) and issubclass(annotation, Section):
        return annotation
    return next(filter(None, map(_section_in, get_args(annotation))), None)


def plain(settings: Section) -> dict[str, Any]:
    """The inverse of `validate`: values that JSON and TOML can hold."""
    return msgspec.to_builtins(settings, enc_hook=str)
