"""Fill in the templates. All text goes through Jinja's escaping, or through `plot.text`."""

import functools
import itertools
from collections.abc import Iterable, Mapping, Sequence
from importlib.resources import files
from typing import Any

from flink_isca.analysis.report import shapes, variants, words
from flink_isca.analysis.report.history import MOST_KEYS, History
from flink_isca.analysis.report.personas import PersonaView, concerns
from flink_isca.analysis.report.timeline import Timeline
from flink_isca.extras import require
from flink_isca.insight.settings import InsightSettings
from flink_isca.replay.result import Comparison

LARGEST_PAGE = 9_500_000  # bytes, of which Plotly takes about half


def history_page(
    histories: Mapping[str, History], title: str, limits: InsightSettings, keys: Sequence[str] = ()
) -> str:
    """For `keys`, or else for as many of the busiest as there is room for."""

    def section(history: History) -> str:
        summary = history.summary()
        view = PersonaView(summary) if summary.segments else None
        timeline = Timeline(history, view)
        parts = {"history": history, "view": view, "timeline": timeline}
        return _render("key.html", summary=summary, limits=limits, **parts)

    chosen = keys or [key for key, history in histories.items() if history.line]
    sections = ((key, section(histories[key])) for key in chosen)
    return _page(title, "", sections, len(histories))


def comparison_page(comparison: Comparison, title: str, keys: Sequence[str] = ()) -> str:
    """The keys with findings come first."""
    places = {result.key: place for place, result in enumerate(comparison.live.keys)}
    chosen = keys or dict.fromkeys([*(finding.key for finding in comparison.findings), *places])
    sections = (
        (key, _render("variants.html", pairs=variants.pairs(comparison, places[key])))
        for key in chosen
    )
    return _page(title, _render("verdict.html", comparison=comparison), sections, len(places))


def plain_page(title: str, template: str, **values: Any) -> str:
    """The same frame round one section, which belongs to no key."""
    return _page(title, "", [("", _render(template, **values))], 1)


def _page(title: str, opening: str, sections: Iterable[tuple[str, str]], all_keys: int) -> str:
    plotly = (files(require("plotly", "report")) / "package_data/plotly.min.js").read_text("utf-8")
    room = LARGEST_PAGE - len(plotly.encode()) - len(opening.encode())
    fitting: dict[str, str] = {}
    for key, section in itertools.islice(sections, MOST_KEYS):
        if (room := room - len(section.encode()) - 6 * len(key.encode())) < 0 and fitting:
            break
        fitting[key] = section
    parts = {"opening": opening, "sections": fitting, "all_keys": all_keys}
    return _render("page.html", title=title, plotly=plotly, **parts)


def _render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> Any:
    jinja = require("jinja2", "report")
    environment = jinja.Environment(
        loader=jinja.PackageLoader("flink_isca.analysis.report"),
        autoescape=True,
        undefined=jinja.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(shapes=shapes, concerns=concerns)
    for word in (
        words.members,
        words.number,
        words.percent,
        words.counted,
        words.description,
        words.moment,
    ):
        environment.filters[word.__name__] = word
    return environment
