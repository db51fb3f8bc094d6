"""An alert for each thing that the detectors find: what happened, to whom, and against what."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from flink_isca.decode.roles import WHOLE_STREAM
from flink_isca.decode.words import shortened
from flink_isca.insight.alert_log import Moment
from flink_isca.insight.bands import VALUE
from flink_isca.insight.labels import rounded
from flink_isca.insight.ranges import Departure
from flink_isca.insight.shares import Shift
from flink_isca.model.causes import Cause
from flink_isca.model.summary import Alert

_MOST_CAUSES = 2


def of_departure(now: Moment, found: Departure, feature: str) -> Alert:
    value, low, high = _figures(found.value, found.low, found.high)
    what = f"is {value:,.15g}"
    if found.events > 1:
        what = f"averages {value:,.15g} over the last {found.events:,} events"
    text = f"{feature} {what}{_on(now)}; usually {_range(low, high)}{_when(found.is_by_hour)}"
    figures = {"value": value, "low": low, "high": high}
    details = {"feature": feature} | {name: x for name, x in figures.items() if math.isfinite(x)}
    is_sudden = found.is_gauge and found.signal == VALUE
    return now.alert("anomaly", text, None if is_sudden else found.began, details=details)


def of_unusual(now: Moment, found: Shift, causes: Sequence[Cause]) -> Alert:
    usual = _percent(found.usual) if found.usual >= 0.001 else "under 0.1%"
    text = f"{found.observed:,} of the last {found.events:,} events{_on(now)} are unusual; "
    text += f"usually {usual}{_when(found.is_by_hour)}"
    details: dict[str, str | int | float] = {**_shares(found)}
    if causes:
        text += ". In the most unusual, " + " and ".join(map(_cause, causes[:_MOST_CAUSES]))
        details["feature"] = causes[0].field
    return now.alert("anomaly", text, found.began, details=details)


def of_persona(now: Moment, found: Shift, name: str) -> Alert:
    kind, verb = ("share_surged", "rose") if found.is_surge else ("share_halved", "fell")
    text = f'"{name}" {verb} to {_change(now, found)}'
    about = {"segment": found.column, "label": name, "details": _shares(found)}
    return now.alert(kind, text, found.began, **about)


def of_anchor(now: Moment, found: Shift, cluster: int, name: str) -> Alert:
    text = f'The anchor "{name}" went quiet, with {_change(now, found)}'
    about = {"cluster": cluster, "label": name, "details": _shares(found)}
    return now.alert("anchor_quiet", text, found.began, **about)


def of_new_group(now: Moment, cluster: int, label: str, size: int) -> Alert:
    text = f"A new group of {size:,} events appeared{_on(now)}, far from all others: {label}"
    return now.alert("new_group", text, cluster=cluster, label=label)


def near_persona(alert: Alert, name: str) -> Alert:
    return replace(alert, text=f'{alert.text}. The nearest persona is "{name}"', label=name)


def _cause(cause: Cause) -> str:
    if isinstance(cause.value, float) and cause.low is not None and cause.high is not None:
        value, low, high = _figures(cause.value, cause.low, cause.high)
        return f"{cause.field} is {value:,.15g} (usually {_range(low, high)})"
    if isinstance(cause.value, str):
        usual = f" (usually {shortened(cause.usual)})" if isinstance(cause.usual, str) else ""
        return f"{cause.field} is {shortened(cause.value)}{usual}"
    return f"{cause.field} is far from the usual"


def _change(now: Moment, found: Shift) -> str:
    share, usual = _percent(found.share), _percent(found.usual)
    span = f"the last {found.events:,} events{_on(now)}"
    return f"{share} of {span}; usually {usual}{_when(found.is_by_hour)}"


def _shares(found: Shift) -> dict[str, float]:
    return {"share": round(found.share, 4), "usual": round(found.usual, 4)}


def _figures(value: float, low: float, high: float) -> list[float]:
    """With enough digits to tell them apart."""
    apart = max(abs(value - low), abs(value - high))
    return [float(rounded(each, min(abs(each), apart))) for each in (value, low, high)]


def _range(low: float, high: float) -> str:
    return f"{low:,.15g}" if low == high else f"{low:,.15g} to {high:,.15g}"


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 or not share else f"{share:.1%}"


def _on(now: Moment) -> str:
    return "" if now.key == WHOLE_STREAM else f" on {shortened(now.key)}"


def _when(is_by_hour: bool) -> str:
    return " at this hour" if is_by_hour else ""
