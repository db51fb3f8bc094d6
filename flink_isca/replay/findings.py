"""What a candidate merged, split, lost or found, in the user's units."""

import collections
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from flink_isca.model.space import Space
from flink_isca.replay.matching import GONE, Final, Matching
from flink_isca.replay.result import Finding, FindingType

MOST_FINDINGS = 20
_LEAST_EVENTS = 5
_LEAST_IMPORTANCE = 0.001
_NAMED_FEATURES = 3


class _Matched:
    """One variant's clusters in the common scale, with what became of each in the other."""

    def __init__(self, final: Final, matching: Matching, space: Space) -> None:
        self.final, self.space, self.hosts = final, space, matching.hosts()
        self.clusters, self.shares, self.features = final.clusters, final.shares, final.features
        self.points = self.locate(final.clusters.centers)
        self.guests = collections.defaultdict(list)
        for place, host in self.hosts.items():
            self.guests[host].append(place)

    def locate(self, centers: np.ndarray) -> np.ndarray:
        return self.space.compressed(centers) / self.space.scale

    def center_of(self, members: Sequence[int]) -> np.ndarray:
        values = self.space.compressed(self.clusters.centers[members])
        return self.space.expanded(np.average(values, 0, self.shares[members].clip(1e-300)))


class _Group(NamedTuple):
    """Clusters of one variant that the other has as one, or not at all."""

    members: list[int]
    host: int
    stakes: np.ndarray  # the squared error in each feature
    details: list[str]


def findings(
    name: str,
    finals: Sequence[Final],
    matchings: Sequence[Matching],
    spaces: Sequence[Space],
    error: float,
) -> list[Finding]:
    """The most important first. Each pair has the live variant and then the candidate.

    `error` is that of the finer variant, in the units of `spaces`.
    """
    live, own = map(_Matched, finals, matchings, spaces)
    found = []
    for fine, coarse in ((live, own), (own, live)):
        for group in (*_joined(fine), *_gone(fine, coarse)):
            ids = fine.clusters.ids[group.members].tolist()
            hosts = [] if group.host == GONE else [int(coarse.clusters.ids[group.host])]
            kinds: tuple[FindingType, ...] = (
                ("merged", "lost") if fine is live else ("split", "new")
            )
            kind, share = kinds[group.host == GONE], float(fine.shares[group.members].sum())
            center = fine.center_of(group.members).tolist()
            finding = Finding(
                type=kind,
                key=fine.final.summary.key,
                candidate=name,
                text=_sentence(kind, len(ids), share, group.details),
                share=share,
                importance=float(group.stakes.mean()) / max(error, 1e-3) ** 2,
                live_ids=ids if fine is live else hosts,
                candidate_ids=hosts if fine is live else ids,
                center=dict(zip(fine.features, center, strict=True)),
            )
            found.append(finding)
    found = [finding for finding in found if finding.importance >= _LEAST_IMPORTANCE]
    return sorted(found, key=lambda finding: -finding.importance)[:MOST_FINDINGS]


def _joined(own: _Matched) -> Iterator[_Group]:
    for host, members in own.guests.items():
        if host == GONE or len(members) == 1:
            continue
        if (sizes := own.clusters.sizes[members]).sum() - sizes.max() < _LEAST_EVENTS:
            continue
        centers = own.clusters.centers[members]
        stakes = (
            own.shares[members] @ (own.points[members] - own.locate(own.center_of(members))) ** 2
        )
        details = []
        for feature in _telling(own, stakes):
            ends = centers[:, feature] if len(members) == 2 else np.sort(centers[:, feature])
            form = "{} {} and {}" if len(members) == 2 else "{} from {} to {}"
            details.append(form.format(own.features[feature], *_apart(ends[0], ends[-1])))
        yield _Group(members, host, stakes, details)


def _gone(own: _Matched, other: _Matched) -> Iterator[_Group]:
    """Neighbours that are all far from the other variant's clusters make one group."""
    hosting = set(other.hosts.values())
    left = [place for place in own.guests[GONE] if place not in hosting]
    left.sort(key=lambda place: -own.shares[place])
    others = other.final.centers_in(own.final)
    their_points = own.locate(others)
    while left:
        point = own.points[left[0]]
        gaps = np.fmax((their_points - point) ** 2, 0).sum(axis=1)
        is_member = ((own.points[left] - point) ** 2).sum(axis=1) <= gaps.min(initial=np.inf) / 2
        members, left = (np.compress(kept, left).tolist() for kept in (is_member, ~is_member))
        if own.clusters.sizes[members].sum() < _LEAST_EVENTS:
            continue
        center, share = own.center_of(members), own.shares[members].sum()
        if len(others):
            nearest = others[gaps.argmin()]
            stakes = share * np.fmax((own.locate(center) - own.locate(nearest)) ** 2, 0)
            details = [
                "{} {} (nearest {})".format(own.features[f], *_apart(center[f], nearest[f]))
                for f in _telling(own, stakes)
            ]
        else:
            stakes = np.full(len(center), share)
            details = [f"{own.features[f]} {center[f]:.4g}" for f in _telling(own, stakes)]
        yield _Group(members, GONE, stakes, details)


def _telling(own: _Matched, stakes: np.ndarray) -> list[int]:
    """The few features in which most is at stake."""
    stakes = stakes.copy()
    for field in own.clusters.fields:
        if field.kind == "array":  # its items mean nothing one by one
            stakes[field.span] = 0
    order = np.argsort(-stakes, kind="stable")[:_NAMED_FEATURES]
    return order[stakes[order] > stakes.max() / 10].tolist()


def _apart(first: float, second: float) -> tuple[str, str]:
    """Two numbers with enough digits to show their difference."""
    size = math.floor(math.log10(abs(first - second) or 1))
    form = f",.{max(0, 2 - size)}f" if -6 < size < 12 else ".6g"
    return format(first, form), format(second, form)


def _sentence(kind: FindingType, count: int, share: float, details: Sequence[str]) -> str:
    some = "a cluster" if count == 1 else f"a group of {count} clusters"
    deed = {
        "merged": f"Merged {count} clusters into one",
        "split": f"Split a cluster into {count}",
        "lost": f"Lost {some}",
        "new": f"Found {some}",
    }[kind]
    part = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
    told = f": {'; '.join(details)}" if details else ""
    return f"{deed}, with {part} of the events{told}."
