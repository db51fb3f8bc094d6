"""A comparison as tables and sentences for a terminal, or as CSV."""

import bisect
import csv
import io
import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console, RenderableType
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from flink_isca.analysis.frames import guarded
from flink_isca.cli.tables import plain_text, sparkline, table_of
from flink_isca.replay.result import (
    Comparison,
    Estimate,
    Measures,
    Point,
    VariantResult,
    Verification,
)

_STYLES = {"same": "", "better": "green", "worse": "red", "different": "yellow"}
_SHOWN_KEYS, _SHOWN_FINDINGS = 10, 8
_SPARK_WIDTH = 40


def _estimate(form: str) -> Callable[[Estimate], str]:
    def show(estimate: Estimate) -> str:
        margin = (estimate.high - estimate.low) / 2
        return f"{estimate.value:{form}}" + (f" ±{margin:.1%}" if margin else "")

    return show


_COLUMNS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "clusters": ("clusters", "{:,}".format),
    "error": ("error", "{:.3g}".format),
    "error_change": ("change", _estimate("+.1%")),
    "coverage": ("coverage", "{:.1%}".format),
    "agreement": ("agreement", "{:.2f}".format),
    "state_bytes": ("state", decimal),
    "outcome": ("explained", _estimate(".1%")),
    "outcome_change": ("change", _estimate("+.1%")),
}
_OUTCOME = ("outcome", "outcome_change")
_FIT = tuple(name for name in _COLUMNS if name not in _OUTCOME)


def show(comparison: Comparison) -> None:
    console = Console()
    for part in _parts(comparison):
        if isinstance(part, Table):  # better too wide than with its figures cut short
            part.width = console.measure(part, options=console.options.update_width(999)).maximum
        console.print(part, soft_wrap=not isinstance(part, Table), crop=False)


def as_csv(comparison: Comparison) -> str:
    """A row for each variant, with a column for each setting that any of them changes."""
    variants = [comparison.live, *comparison.candidates]
    rows = [
        {"name": _cell(variant.name)}
        | {
            path: _cell(value)
            for path, value in (comparison.live.changes | variant.changes).items()
        }
        | {"verdict": variant.verdict, **_figures(variant.measures)}
        for variant in variants
    ]
    text = io.StringIO()
    table = csv.DictWriter(text, list(rows[-1] | rows[0]), lineterminator="\n")
    table.writeheader()
    table.writerows(rows)
    return text.getvalue()


def _figures(measures: Measures) -> dict[str, float]:
    figures: dict[str, float] = {}
    for name in _COLUMNS:
        value = getattr(measures, name)
        if isinstance(value, Estimate):
            figures |= {name: value.value, f"{name}_low": value.low, f"{name}_high": value.high}
        elif value is not None:
            figures[name] = value
    return {name: v if isinstance(v, int) else float(f"{v:.6g}") for name, v in figures.items()}


def _cell(value: object) -> object:
    if isinstance(value, str):
        return guarded(value)
    return json.dumps(value) if isinstance(value, list | tuple | dict) else value


def _parts(comparison: Comparison) -> Iterator[RenderableType]:
    live, candidates = comparison.live, comparison.candidates
    if candidates:
        yield Text.assemble(_verdict(comparison.verdict), ". ", plain_text(comparison.reason), "\n")
        rows = [
            (variant.name, variant.verdict, variant.measures) for variant in (live, *candidates)
        ]
        yield _table("settings", rows, _FIT)
        yield Text(f"{comparison.events:,} events. Error is in {comparison.scale}.", "dim")
        if comparison.outcome:
            yield ""
            yield _table("settings", rows, _OUTCOME)
            yield plain_text(f"Of the variance of {comparison.outcome}, with 95% margins.", "dim")
    if len(candidates) == 1:
        yield from _by_key(live, candidates[0])
    leading = [finding for variant in candidates for finding in variant.findings[:1]]
    shown = leading if len(candidates) > 1 else comparison.findings[:_SHOWN_FINDINGS]
    if shown:
        yield Text("\nFindings", "bold")
    for finding in shown:
        where = [finding.candidate] * (len(candidates) > 1) + [finding.key] * (len(live.keys) > 1)
        yield plain_text(f"- {': '.join([*where, finding.text])}")
    if unseen := len(comparison.findings) - len(shown):
        yield Text(f"--json has {unseen} more.", "dim")
    if comparison.verification:
        yield Text("\n" * bool(candidates)) + plain_text(_verification(comparison.verification))


def _by_key(live: VariantResult, own: VariantResult) -> Iterator[RenderableType]:
    """Those that changed first, and then the busiest."""
    pairs = sorted(
        zip(live.keys, own.keys, strict=True),
        key=lambda pair: (pair[1].verdict == "same", -getattr(pair[0].summary, "events", 0)),
    )
    if len(pairs) > 1:
        yield ""
        yield _table("key", [(k.key, k.verdict, k.measures) for _, k in pairs[:_SHOWN_KEYS]], _FIT)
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
    title: str, rows: Sequence[tuple[str, str | None, Measures]], columns: Sequence[str]
) -> Table:
    shown = [name for name in columns if any(getattr(m, name) is not None for _, _, m in rows)]
    table = table_of()
    table.add_column(title, max_width=40, overflow="fold")
    table.add_column("verdict")
    for name in shown:
        table.add_column(_COLUMNS[name][0], justify="right")
    for label, verdict, measures in rows:
        values = {name: getattr(measures, name) for name in shown}
        cells = (
            "" if value is None else _COLUMNS[name][1](value) for name, value in values.items()
        )
        table.add_row(plain_text(label), _verdict(verdict) if verdict else "", *cells)
    return table


def _verdict(verdict: str) -> Text:
    return Text(verdict, f"bold {_STYLES[verdict]}")


def _verification(result: Verification) -> str:
    text = f"{result.matched:,} published messages match the replay bit for bit"
    text += f", and {result.unchecked:,} could not be checked." if result.unchecked else "."
    if first := result.difference:
        text += (
            f" The first difference is in message {first.seq} of the key {first.key!r}, after "
            f"{first.events:,} events: {first.what}. Likely cause: {first.cause}. {first.evidence}"
        )
    return text
