"""The settings that are tried: files layered over the live ones, and sweeps of one setting."""

import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from flink_isca.declare import plain
from flink_isca.errors import SettingsError
from flink_isca.settings import Settings, overrides_in, parse_override

MAX_CANDIDATES = 64
ASK_FOR_OUTCOME = " --outcome can decide."
# All variants share one reading of the input, and are compared key by key.
_FIXED = re.compile(
    r"file\.|kafka\.|entity\.field$"
    r"|input\.(key|time|id|time_unit|time_format|day_first|registry|schema)$"
)
_OUTSIDE_BRACKETS = re.compile(r",(?![^\[{]*[\]}])")


@dataclass(frozen=True)
class Candidate:
    name: str
    settings: Settings

    def check_beside(self, live: Settings) -> None:
        """Refuse what cannot share the live reading."""
        if fixed := next(filter(_FIXED.match, changes(live, self.settings)), None):
            raise SettingsError(
                f"{self.name} changes {fixed}, which all variants share. "
                "Put it in the live settings."
            )


def candidates(
    layered: Callable[[Mapping[str, Any]], Settings], files: Sequence[Path], sweeps: Sequence[str]
) -> list[Candidate]:
    """One for each file and each combination of swept values. `layered` adds the live settings."""
    axes = [_sweep(text) for text in sweeps]
    if files:
        stems = [file.stem for file in files]
        names = stems if len(set(stems)) == len(stems) else map(str, files)
        axes.insert(0, list(zip(names, map(overrides_in, files), strict=True)))
    combinations = list(itertools.islice(itertools.product(*axes), MAX_CANDIDATES + 1))
    if len(combinations) > MAX_CANDIDATES:
        raise SettingsError(f"That makes over {MAX_CANDIDATES} candidates. Sweep fewer values.")
    found = []
    for layers in filter(None, combinations):
        name = " ".join(name for name, _ in layers)
        overrides = {path: value for _, layer in layers for path, value in layer.items()}
        try:
            found.append(Candidate(name, layered(overrides)))
        except SettingsError as error:
            raise SettingsError(f"{name}: {error}") from None
    return found


def changes(live: Settings, other: Settings) -> dict[str, Any]:
    """The settings of `other` that differ, by dotted name."""
    before, after = _leaves(live), _leaves(other)
    return {path: value for path, value in after.items() if value != before.get(path)}


def _sweep(text: str) -> list[tuple[str, dict[str, Any]]]:
    path, _, listed = text.partition("=")
    values = [value.strip() for value in _OUTSIDE_BRACKETS.split(listed)]
    if not all(values):
        raise SettingsError(f"Expected a sweep such as model.max_radius=0.15,0.2, got {text!r}")
    settings = (f"{path.strip()}={value}" for value in values)
    return [(setting, dict([parse_override(setting)])) for setting in settings]


def _leaves(settings: Settings) -> dict[str, Any]:
    tree = plain(settings)
    del tree["flink"], tree["job"]  # they change no cluster, and may hold secrets
    return {"rules": tree.pop("rules")} | {
        f"{section}.{name}": value for section in tree for name, value in tree[section].items()
    }


def incomparable(live: Settings, own: Settings) -> str:
    """Why their errors do not rank, if they do not."""
    if set(live.input.features) != set(own.input.features):
        return "The features differ, so error and sharpness do not rank." + ASK_FOR_OUTCOME
    if (live.model.scale == "cosine") != (own.model.scale == "cosine"):
        return "Only one variant compares directions, so errors do not rank." + ASK_FOR_OUTCOME
    return ""
