"""How a setting is declared: once, with its type, range, default and meaning."""

import math
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Self, TypeVar

import msgspec

from flink_isca.errors import SettingsError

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
            raise ValueError(f'Expected seconds, text such as "90s" or "7h", or "off", got {given!r}')
        return cls(given)

    def __str__(self) -> str:
        if math.isinf(self):
            return "off"
        unit = next((unit for unit in "dhm" if self and self % _UNITS[unit] == 0), "s")
        return f"{self / _UNITS[unit]:.15g}{unit}"


class Section(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A group of settings. A field's meaning is the `description` of its `msgspec.Meta`."""


S = TypeVar("S", bound=Section)


def validate(section: type[S], given: Mapping[str, Any]) -> S:
    """Turn plain values, from keywords, TOML or the command line, into checked settings."""
    try:
        return msgspec.convert(
            given, section, strict=False, dec_hook=lambda _, value: Duration.parse(value)
        )
    except msgspec.ValidationError as error:
        raise SettingsError(str(error)) from None


def plain(settings: Section) -> dict[str, Any]:
    """The inverse of `validate`: values that JSON and TOML can hold."""
    return msgspec.to_builtins(settings, enc_hook=str)
