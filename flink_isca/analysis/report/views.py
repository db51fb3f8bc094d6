"""Each view of a page, as HTML. A file holds them, and a server makes them on request.

All text goes through Jinja's escaping, or through `plot.text`.
"""

import functools
from collections.abc import Container, Iterable
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote, urlencode

from flink_isca.analysis.report import shapes, status, variants, words
from flink_isca.analysis.report.history import Life
from flink_isca.analysis.report.personas import PersonaView, alerts_about
from flink_isca.analysis.report.status import KeyRow
from flink_isca.analysis.report.store import KeyDetail, Store
from flink_isca.analysis.report.timeline import Timeline
from flink_isca.extras import require
from flink_isca.model.summary import Summary

PAGE_ROWS = 500


def overview(
    store: Store,
    text: str = "",
    wanted: str = "",
    skip: int = 0,
    shown: Container[str] | None = None,
) -> str:
    """All keys. `shown` has those that a file has room for, and a live page has no such limit."""
    counts, newest = store.counts(), store.newest()
    matching = store.counts(text) if text else counts
    return render(
        "overview.html",
        counts=counts,
        matches=matching.get(wanted, 0) if wanted else sum(matching.values()),
        rows=key_rows(store.rows(text, wanted, skip, PAGE_ROWS), shown),
        newest=None if newest is None else datetime.fromtimestamp(newest, UTC),
        alert_counts=store.alert_counts(),
        general=store.general(),
        entity=store.entity if shown is None else None,
    )


def key_rows(rows: Iterable[KeyRow], shown: Container[str] | None) -> list[str]:
    key_row = _environment().get_template("parts.html").module.key_row
    return [key_row(row, shown is None or row.key in shown) for row in rows]


def key(detail: KeyDetail, has_charts: bool = True, is_live: bool = False) -> str:
    summary, personas = Summary.from_json(detail.message), detail.history.personas()
    about = {each.id: alerts_about(each, detail.alerts) for each in summary.segments}
    return render(
        "key.html",
        **detail._asdict(),
        summary=summary,
        is_live=is_live,
        personas=personas,
        view=PersonaView(summary, personas) if summary.segments else None,
        conditions={
            each.id: status.condition_of(each.health, about[each.id], detail.row, personas)
            for each in summary.segments
        },
        timeline=Timeline(detail.history, personas, detail.alerts) if has_charts else None,
    )


def alerts(store: Store, skip: int = 0, shown: Container[str] | None = None) -> str:
    """Of all keys."""
    episodes = store.alerts(skip=skip, most=PAGE_ROWS)
    keys = {each.key for each in episodes}
    personas = {key: history.personas() for key in keys if (history := store.history(key))}
    linked = {key for key in personas if shown is None or key in shown}
    values = {"episodes": episodes, "personas": personas, "linked": linked}
    return render("alerts.html", counts=store.alert_counts(), is_live=shown is None, **values)


def entity(store: Store, name: str) -> str:
    """Its persona in each key that has it."""
    found = []
    for record in store.entities(name)[:20]:
        view = None
        if (detail := store.detail(record.key)) and detail.row.personas:
            view = PersonaView(Summary.from_json(detail.message), detail.history.personas())
        found.append((record, view))
    return render("entity.html", name=name, field=store.entity or "entity", found=found)


def link(**place: object) -> str:
    """The address of a view. In the fragment, no browser takes a key such as `..` for a path."""
    given = {name: value for name, value in place.items() if value is not None}
    return f"#{urlencode(given, quote_via=quote)}"


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def _named(ids: Iterable[int], personas: dict[int, Life]) -> str:
    names = [f'"{personas[id_].name}"' if id_ in personas else f"persona #{id_}" for id_ in ids]
    return words.joined(names)


@functools.cache
def _environment() -> Any:
    jinja = require("jinja2", "report")
    environment = jinja.Environment(
        loader=jinja.PackageLoader("flink_isca.analysis.report"),
        autoescape=True,
        auto_reload=False,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(shapes=shapes, variants=variants, link=link, page_rows=PAGE_ROWS)
    environment.filters.update(named=_named, grouped="{:,}".format)
    for word in (
        *(words.members, words.number, words.percent, words.counted, words.description),
        *(words.moment, words.clock, words.duration, words.capitalised, status.why_not_green),
    ):
        environment.filters[word.__name__] = word
    return environment
