"""The frame round the views, and the file that holds them all."""

import base64
import gzip
import hashlib
import itertools
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any

import msgspec

from flink_isca.analysis.report import variants, views
from flink_isca.analysis.report.store import Store
from flink_isca.analysis.report.views import render
from flink_isca.extras import require
from flink_isca.replay.result import Comparison

ROOM = 4_000_000  # bytes for the keys' views. Plotly takes about as much again.
MOST_CHARTED = 50  # keys
MOST_LISTED = 100_000


def history_page(store: Store, title: str, keys: Sequence[str] = ()) -> str:
    """Every key is listed. `keys`, or else the worst and the busiest, have charts."""
    rows = store.rows(most=MOST_LISTED)
    worst, busiest = (row.key for row in rows), store.keys()
    turns = itertools.chain.from_iterable(zip(busiest, worst, strict=False))
    chosen = list(dict.fromkeys(keys or turns))

    def view_of(place: int, key: str) -> str:
        detail = store.detail(key)
        return views.key(detail, bool(keys) or place < MOST_CHARTED) if detail else ""

    made = ((key, view_of(place, key)) for place, key in enumerate(chosen))
    if len(chosen) == 1:
        ((key, opening),) = made
        sections, shown = {}, {key}
    else:
        sections = _fitting(made)
        key, opening = None, views.overview(store, shown=(shown := set(sections)))
    others = {"alerts": _packed(views.alerts(store, shown=shown))}
    if key is not None:
        others["overview"] = _packed(views.overview(store, shown=shown))
    listed = zip(rows, views.key_rows(rows, shown), strict=True)
    table = [(row.key, row.status, str(html)) for row, html in listed]
    others["rows"] = _packed(msgspec.json.encode(table).decode())
    return _file(title, opening, {"home": key, "keys": list(sections.items()), **others})


def comparison_page(comparison: Comparison, title: str, keys: Sequence[str] = ()) -> str:
    """The verdicts come first. Those keys that a candidate changes for the worse have a view."""
    places = variants.places(comparison)
    made = (
        (key, render("variants.html", key=key, pairs=variants.pairs(comparison, places[key])))
        for key in keys or itertools.islice(places, MOST_CHARTED)
    )
    is_single = len(keys or places) == 1
    only, sections = (next(made)[1], {}) if is_single else ("", _fitting(made))
    values = {"places": places, "linked": sections, "only": only}
    opening = render("verdict.html", comparison=comparison, **values)
    return _file(title, opening, {"keys": list(sections.items())})


def plain_page(title: str, template: str, **values: Any) -> str:
    """The same frame round one view, which belongs to no key."""
    return _file(title, render(template, **values), {"keys": []})


def live_page(title: str, opening: str) -> str:
    """It fetches its scripts, and every further view."""
    return render("page.html", title=title, opening=opening, contents=None)


def scripts() -> dict[str, str]:
    """By the names under which they are served."""
    plotly = files(require("plotly", "report")) / "package_data/plotly.min.js"
    folder = files(__package__) / "templates"
    own = [(folder / name).read_text("utf-8") for name in ("charts.js", "page.js")]
    return {"plotly.js": plotly.read_text("utf-8"), "page.js": "\n".join(own)}


def _fitting(made: Iterable[tuple[str, str]]) -> dict[str, str]:
    sections, room = {}, ROOM
    for key, view in made:
        sections[key] = _packed(view)
        if (room := room - len(sections[key]) - len(key)) < 0:
            break
    return sections


def _packed(text: str) -> str:
    """A view is mostly repetition, and a browser can unpack this itself."""
    return base64.b64encode(gzip.compress(text.encode(errors="replace"), 4, mtime=0)).decode()


def _file(title: str, opening: str, contents: dict[str, Any]) -> str:
    """Only these very scripts may run in it."""
    sources = [source.replace("\r\n", "\n") for source in scripts().values()]
    hashes = [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in sources]
    values = {"contents": contents, "sources": sources, "hashes": hashes}
    return render("page.html", title=title, opening=opening, **values)
