"""A comparison as tables and sentences for a terminal, or as CSV."""

import bisect
import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import timedelta
from typing import Any

from msgspec.structs import asdict
from rich.console import Console, RenderableType
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from flink_isca.analysis.frames import guarded
from flink_isca.cli.live import alert_line
from flink_isca.cli.tables import plain_text, sparkline, table_of
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    Measures,
    Personas,
    Point,
    VariantResult,
    Verification,
)

_STYLES = {"same": "", "better": "green", "worse": "red", "different": "yellow"}
_SHOWN_KEYS, _SHOWN_FINDINGS, _SHOWN_ALERTS = 10, 8, 5
_SPARK_WIDTH = 40


def _estimate(form: str) -> Callable[[Estimate], str]:
    def show(estimate: Estimate) -> str:
        margin = (estimate.high - estimate.low) / 2
        return f"{estimate.value:{form}}" + (f" ±{margin:.1%}" if margin else "")

    return show


Form = tuple[str, Callable[[Any], str]]  # a column's heading, and how to write a figure

# By the names of the columns in CSV.
_PERSONAS: dict[str, Form] = {
    "personas": ("personas", "{:,}".format),
    "sharpness": ("sharpness", "{:.0%}".format),
    "moved": ("moved", "{:.1%}".format),
    "moved_entities": ("entities moved", "{:,}".format),
    "persona_outcome": ("explained", _estimate(".1%")),
    "persona_outcome_change": ("change", _estimate("+.1%")),
}
_CLUSTERS: dict[str, Form] = {
    "clusters": ("clusters", "{:,}".format),
    "error": ("error", "{:.3g}".format),
    "error_change": ("change", _estimate("+.1%")),
    "coverage": ("coverage", "{:.1%}".format),
    "agreement": ("agreement", "{:.2f}".format),
    "state_bytes": ("state", decimal),
    "outcome": ("explained", _estimate(".1%")),
}
_ALERTS: dict[str, Form] = {
    "alerts": ("alerts", "{:,}".format),
    "incidents": ("incidents", "{:,}".format),
    "caught": ("caught", "{:,}".format),
    "false": ("false", "{:,}".format),
    "delay": ("median delay", lambda seconds: str(timedelta(seconds=round(seconds)))),
}
_KEYS = (
    _PERSONAS
    | {name: _CLUSTERS[name] for name in ("clusters", "error")}
    | {"error_change": ("error change", _estimate("+.1%"))}
)
_IN_CSV = (
    *_CLUSTERS,
    "outcome_change",
    *_PERSONAS,
    *("moved_events", "lost", "found"),
)


def show(comparison: Comparison, all_alerts: bool = False) -> None:
    console = Console()
    for part in _parts(comparison, all_alerts):
        if isinstance(part, Table):  # better too wide than with its figures cut short
            part.width = console.measure(part, options=console.options.update_width(999)).maximum
        console.print(part, soft_wrap=not isinstance(part, Table), crop=False)


def as_csv(comparison: Comparison) -> str:
    """A row for each variant, with a column for each setting that any of them changes."""
    rows = [
        {"name": _cell(own.name)}
        | {path: _cell(value) for path, value in (comparison.live.changes | own.changes).items()}
        | {"verdict": own.verdict, **_numbers(_figures(own.measures, personas))}
        | _numbers(_alert_figures(own))
        for own, personas in comparison.variants()
    ]
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[-1] | rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _figures(measures: Measures, personas: Personas | None) -> dict[str, Any]:
    """Those that are known, by the names of the columns in CSV."""
    figures = asdict(measures)
    for name, value in asdict(personas).items() if personas else ():
        figures[
            "personas" if name == "count" else f"persona_{name}" if name in figures else name
        ] = value
    return {name: figures[name] for name in _IN_CSV if figures.get(name) is not None}


def _alert_figures(own: VariantResult) -> dict[str, Any]:
    figures = asdict(own.incidents) if own.incidents else {}
    figures["alerts"] = None if own.alerts is None else len(own.raised)
    return {name: figures[name] for name in _ALERTS if figures.get(name) is not None}


def _numbers(figures: dict[str, Any]) -> dict[str, float]:
    numbers: dict[str, float] = {}
    for name, value in figures.items():
        if isinstance(value, Estimate):
            numbers |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        else:
            numbers[name] = value
    return {name: v if isinstance(v, int) else float(f"{v:.6g}") for name, v in numbers.items()}


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guarded(value)
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def _parts(comparison: Comparison, all_alerts: bool) -> Iterator[RenderableType]:
    live, candidates = comparison.live, comparison.candidates
    if candidates:
        yield Text.assemble(_verdict(comparison.verdict), ". ", plain_text(comparison.reason), "\n")
        rows = [
            (own.name, own.verdict, _figures(own.measures, personas))
            for own, personas in comparison.variants()
        ]
        yield _table("settings", rows, _PERSONAS)
        yield Text("Sharpness is the share of the features' variance between personas.", "dim")
        yield Text(f"Moved is the share of {comparison.members} that change persona.", "dim")
        if outcome := comparison.outcome:
            yield plain_text(f"Explained is that of {outcome}'s variance, with 95% margins.", "dim")
        yield from _persona_changes(comparison)
        yield ""
        yield _table("settings", [(name, None, figures) for name, _, figures in rows], _CLUSTERS)
        yield Text(f"{comparison.events:,} events. Error is in {comparison.scale}.", "dim")
    if len(candidates) == 1:
        yield from _by_key(live, candidates[0])
    leading = [finding for variant in candidates for finding in variant.findings[:1]]
    shown = leading if len(candidates) > 1 else comparison.findings[:_SHOWN_FINDINGS]
    if shown:
        yield Text("\nFindings on clusters", "bold")
    for finding in shown:
        where = [finding.candidate] * (len(candidates) > 1) + [finding.key] * (len(live.keys) > 1)
        yield plain_text(f"- {': '.join([*where, finding.text])}")
    if unseen := len(comparison.findings) - len(shown):
        yield Text(f"--json has {unseen} more.", "dim")
    has_alerts = all_alerts or live.incidents or any(own.alerts for own in (live, *candidates))
    if has_alerts:
        yield Text("\n" * bool(candidates) + "Alerts", "bold")
        yield from _alerts([live, *candidates], all_alerts)
    if comparison.verification:
        gap = Text("\n" * bool(candidates or has_alerts))
        yield gap + plain_text(_verification(comparison.verification))


def _alerts(variants: Sequence[VariantResult], in_full: bool) -> Iterator[RenderableType]:
    yield _table("settings", [(own.name, None, _alert_figures(own)) for own in variants], _ALERTS)
    if variants[0].incidents:
        yield Text("A false alert is in no incident of its key. `silent` is not scored.", "dim")
    for own in variants:
        raised = own.raised
        if own is not variants[0] and raised and raised == variants[0].raised:
            yield plain_text(f"{own.name} raises the same alerts as live.")
            continue
        shown = raised if in_full else raised[-_SHOWN_ALERTS:]
        if shown:
            yield plain_text(f"{own.name}:")
        if unseen := len(raised) - len(shown):
            yield Text(f"  --alerts lists {unseen:,} earlier.", "dim")
        yield from (Text("- ") + alert_line(record) for record in shown)


def _persona_changes(comparison: Comparison) -> Iterator[RenderableType]:
    """Of the candidates whose verdict they may explain."""
    changed = [
        personas
        for own, personas in comparison.variants()
        if personas and personas.changes and own.verdict != "same"
    ]
    several = len(comparison.candidates) > 1
    if changed:
        yield Text("\nPersonas", "bold")
    for personas in changed:
        for change in (shown := personas.changes[: 2 if several else _SHOWN_FINDINGS]):
            where = [personas.variant] * several + [change.key] * (len(comparison.live.keys) > 1)
            yield plain_text(f"- {': '.join([*where, change.text])}")
        if unseen := len(personas.changes) - len(shown):
            yield Text(f"  --json has {unseen} more.", "dim")


def _by_key(live: VariantResult, own: VariantResult) -> Iterator[RenderableType]:
    """Those that changed first, and then the busiest."""
    pairs = sorted(
        zip(live.keys, own.keys, strict=True),
        key=lambda pair: (pair[1].verdict == "same", -getattr(pair[0].summary, "events", 0)),
    )
    if len(pairs) > 1:
        yield ""
        shown = [key for _, key in pairs[:_SHOWN_KEYS]]
        rows = [(key.key, key.verdict, _figures(key.measures, key.personas)) for key in shown]
        yield _table("key", rows, _KEYS)
    if len(pairs) > _SHOWN_KEYS:
        yield Text(f"--json has {len(pairs) - _SHOWN_KEYS:,} more keys.", "dim")
    before, after = pairs[0]
    if len(before.series) > 1:
        whose = f" of the key {before.key!r}" * (len(pairs) > 1)
        yield Text("\n") + plain_text(f"Error{whose}, from the first event to the last", "bold")
        errors = {live.name: _spaced(before.series), own.name: _spaced(after.series)}
        # The start, with hardly a cluster yet, would flatten the rest.
        top = max(max(line[len(line) // 10 :]) for line in errors.values()) or 1
        for name, line in errors.items():
            yield plain_text(f"{sparkline(error / top for error in line)} {name}")


def _spaced(series: Sequence[Point]) -> list[float]:
    ends = [point.events for point in series]
    steps = ((step + 0.5) / _SPARK_WIDTH * ends[-1] for step in range(_SPARK_WIDTH))
    return [series[bisect.bisect(ends, events)].error or 0 for events in steps]


def _table(
    title: str, rows: Sequence[tuple[str, str | None, dict[str, Any]]], forms: dict[str, Form]
) -> Table:
    shown = {name: form for name, form in forms.items() if any(name in row[2] for row in rows)}
    is_judged = any(verdict for _, verdict, _ in rows)
    table = table_of()
    table.add_column(title, max_width=40, overflow="fold")
    if is_judged:
        table.add_column("verdict")
    for heading, _ in shown.values():
        table.add_column(heading, justify="right")
    for label, verdict, figures in rows:
        texts = (
            write(figures[name]) if name in figures else "" for name, (_, write) in shown.items()
        )
        table.add_row(plain_text(label), *[_verdict(verdict or "")] * is_judged, *texts)
    return table


def _verdict(verdict: str) -> Text:
    return Text(verdict, f"bold {_STYLES.get(verdict, '')}")


def _verification(result: Verification) -> str:
    text = f"{result.matched:,} published messages match the replay bit for bit"
    text += f", and {result.unchecked:,} could not be checked." if result.unchecked else "."
    if first := result.difference:
        text += (
            f" The first difference is in message {first.seq} of the key {first.key!r}, after "
            f"{first.events:,} events: {first.what}. Likely cause: {first.cause}. {first.evidence}"
        )
    return text
