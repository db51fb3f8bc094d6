"""Figures and states in words, for the page and for the terminal."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Protocol

from flink_isca.model.summary import Cluster, Segment, Summary

_UNITS = {"day": 86_400, "hour": 3600, "minute": 60, "second": 1}


def number(value: float, digits: int = 4) -> str:
    """So many significant digits, with no exponent at everyday sizes."""
    if 1e-3 <= abs(value) < 1e12:
        return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    return f"{value:.3g}"


def short(value: float, digits: int = 3) -> str:
    """For prose, where trailing zeros have no column to fill."""
    return re.sub(r"(\.\d*[1-9])0+$|\.0+$", r"\1", number(value, digits))


def percent(share: float) -> str:
    if 0 < share < 0.001:
        return "<0.1%"
    return f"{share:.0%}" if 0.0995 <= share <= 0.99 or share > 0.9995 else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def joined(parts: Sequence[str], most: int = 4) -> str:
    """As in "a, b and c", or "a, b, c and 5 more"."""
    shown = [*parts[: most - 1], f"{len(parts) - most + 1} more"] if len(parts) > most else parts
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def members(summary: Summary) -> str:
    """What its sizes count."""
    return "entities" if summary.entity else "events"


def title(segment: Segment) -> str:
    return segment.name or segment.anchor or segment.label


def description(point: Cluster | Segment) -> str:
    return f"{point.anchor}: {point.label}" if point.anchor else point.label


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    """In the largest unit of which there are two."""
    unit = next((unit for unit, length in _UNITS.items() if seconds >= 2 * length), "second")
    return counted(int(seconds // _UNITS[unit]), unit)


class Dated(Protocol):
    @property
    def time(self) -> datetime | None: ...

    @property
    def events(self) -> int | None: ...


def moment(event: Dated) -> str:
    if event.time:
        return clock(event.time)
    return "unknown" if event.events is None else f"event {event.events:,}"


def clock(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
