"""The same files under the same settings are the same job, and anything else is a new one.

A job's folder is named by a digest of its files and of the settings that are not at their defaults,
so a new setting or default leaves the name as it is. Release 0.1.0 took all settings into the name.
"""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from flink_isca.declare import plain
from flink_isca.flink.launch import digest
from flink_isca.settings import Settings, load

_OF_NO_MEANING = ("kafka", "job", "flink")

# The order is part of the name.
# fmt: off
_DEFAULTS_1: dict[str, Any] = {
    "input": {
        "features": (), "key": None, "time": None, "id": None, "weight": None, "time_unit": "auto",
        "max_future": "1d",
    },
    "rules": (),
    "model": {
        "preset": None, "max_clusters": 200, "max_radius": "adaptive", "merge_threshold": None,
        "min_cluster_size": 1, "half_life": "7h", "decay_factor": 1.0, "max_cluster_age": "1d",
        "scale": "std", "scale_half_life": None, "radius_widening": 1.0, "newcomer_size": 8,
        "newcomer_distance": 2.5, "newcomer_room": None, "anchors": (), "anchor_reach": 1.5,
        "outlier_deviations": None, "max_missing_rate": 0.4, "degraded_sample": 0.25,
    },
    "insight": {
        "segments": "auto", "window": "1h", "max_drift": 0.3, "min_freshness": 0.95, "min_fit": 0.8,
        "min_ldr": 0.3, "rules": (),
    },
    "order": {"delay": "2s", "idle": "5s", "max_lead": "5m", "forget_after": "30d", "lanes": 16},
    "trigger": {
        "moved_share": 0.05, "min_interval": "1s", "refresh_interval": "10s",
        "refresh_events": 1000, "events_per_cluster": 50.0, "max_prompts": 32.0,
    },
    "output": {"assignments": False},
    "file": {
        "missing": (), "time_of_day": None, "day_first": None, "time_format": None, "decimal": None,
        "separator": None, "header_row": None, "sheet": None, "encoding": "utf-8",
    },
}
# fmt: on
_PRESETS_1: dict[str | None, dict[str, Any]] = {
    "ecommerce": {"max_radius": 0.6, "min_cluster_size": 1000},
    "iot": {"half_life": "1h", "newcomer_size": 3, "newcomer_distance": 1.6, "newcomer_room": 100},
    "news": {"scale": "cosine", "max_radius": 0.35, "min_cluster_size": 3, "half_life": "3h"},
}

Leaves = dict[tuple[str, ...], Any]  # settings, by section and name


def folder_of(state: Path, stamp: object, variants: Sequence[Settings]) -> Path:
    """`variants` are the live settings and any shadow's."""
    return state / f"files-{digest(stamp, [sorted(_changed(each).items()) for each in variants])}"


def released_folder_of(state: Path, stamp: object, variants: Sequence[Settings]) -> Path | None:
    """Where release 0.1.0 ran this job, if it did."""
    live, *shadows = map(_as_released, variants)
    names = itertools.product(live, *(map(_as_shadow, each) for each in shadows))
    return next(filter(Path.exists, (state / f"files-{digest(stamp, n)}" for n in names)), None)


def _as_released(settings: Settings) -> Iterator[dict[str, Any]]:
    """A setting at today's default was given as that, or else left at the default of its day."""
    preset = _PRESETS_1.get(settings.model.preset, {})
    then = _leaves(_DEFAULTS_1 | {"model": _DEFAULTS_1["model"] | preset})
    now, changed = _leaves(plain(settings)), _changed(settings)
    if changed.keys() - then.keys():
        return
    choices = (
        [now[path]] if path in changed or now.get(path) == old else [old, now.get(path)]
        for path, old in then.items()
    )
    for values in itertools.product(*choices):
        tree: dict[str, Any] = {}
        for (section, *name), value in zip(then, values, strict=True):
            tree[section] = tree.get(section, {}) | {name[0]: value} if name else value
        yield tree | dict.fromkeys(_OF_NO_MEANING)


def _as_shadow(tree: dict[str, Any]) -> dict[str, Any]:
    own = {name: tree[name] for name in _DEFAULTS_1 if name != "file"}
    return own | dict.fromkeys(("job", "flink", "kafka"))


def _changed(settings: Settings) -> Leaves:
    defaults = _leaves(plain(load(overrides={"model.preset": settings.model.preset})))
    defaults["model", "preset"] = None
    given = _leaves(plain(settings))
    return {path: value for path, value in given.items() if value != defaults[path]}


def _leaves(tree: dict[str, Any]) -> Leaves:
    leaves: Leaves = {}
    for section, inner in tree.items():
        if section in _OF_NO_MEANING:
            continue
        if isinstance(inner, dict):
            leaves |= {(section, name): value for name, value in inner.items()}
        else:
            leaves[(section,)] = inner
    return leaves
