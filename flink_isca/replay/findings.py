"""What a candidate merged, split, lost or found, in the user's units."""

import collections
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from flink_isca.model.summary import Summary
from flink_isca.replay.matching import GONE, in_features
from flink_isca.replay.result import Finding, FindingType

MOST_FINDINGS = 20
_LEAST_EVENTS = 5
_LEAST_IMPORTANCE = 0.001
_NAMED_FEATURES = 3


class Clusters:
    """A summary's clusters as arrays, with what became of each on the other variant."""

    def __init__(self, summary: Summary | None) -> None:
        clusters = summary.clusters if summary else []
        self.features = summary.features if summary else []
        self.scale = np.array(summary.scale if summary else [])
        self.ids = np.array([cluster.id for cluster in clusters], int)
        self.sizes = np.array([cluster.size for cluster in clusters], int)
        self.shares = np.array([cluster.share for cluster in clusters], float)
        self.radii = np.array([cluster.radius for cluster in clusters], float)
        centers = np.array([cluster.center for cluster in clusters], float)
        self.centers = centers.reshape(len(clusters), len(self.features))
        self.hosts: dict[int, int] = {}

    def center_of(self, members: Sequence[int]) -> np.ndarray:
        return np.average(self.centers[members], 0, self.shares[members].clip(1e-300))


class _Group(NamedTuple):
    """Clusters of one variant that the other has as one, or not at all."""

    members: list[int]
    host: int
    stakes: np.ndarray  # the squared error in each feature
    details: list[str]


def findings(
    key: str, name: str, live: Clusters, own: Clusters, units: Mapping[str, float], error: float
) -> list[Finding]:
    """The most important first. `error` is that of the finer variant, in these `units`."""
    found = []
    for fine, coarse in ((live, own), (own, live)):
        scale = [units.get(*pair) for pair in zip(fine.features, fine.scale, strict=True)]
        for group in (*_joined(fine, np.array(scale)), *_gone(fine, coarse, np.array(scale))):
            ids = fine.ids[group.members].tolist()
            hosts = [] if group.host == GONE else [int(coarse.ids[group.host])]
            kinds: tuple[FindingType, ...] = (
                ("merged", "lost") if fine is live else ("split", "new")
            )
            kind, share = kinds[group.host == GONE], float(fine.shares[group.members].sum())
            center = fine.center_of(group.members).tolist()
            finding = Finding(
                type=kind,
                key=key,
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


def _by_host(variant: Clusters) -> dict[int, list[int]]:
    guests = collections.defaultdict(list)
    for place, host in variant.hosts.items():
        guests[host].append(place)
    return guests


def _joined(variant: Clusters, scale: np.ndarray) -> Iterator[_Group]:
    for host, members in _by_host(variant).items():
        if host == GONE or len(members) == 1:
            continue
        if (sizes := variant.sizes[members]).sum() - sizes.max() < _LEAST_EVENTS:
            continue
        centers = variant.centers[members]
        stakes = variant.shares[members] @ ((centers - variant.center_of(members)) / scale) ** 2
        details = []
        for feature in _telling(stakes):
            ends = centers[:, feature] if len(members) == 2 else np.sort(centers[:, feature])
            form = "{} {} and {}" if len(members) == 2 else "{} from {} to {}"
            details.append(form.format(variant.features[feature], *_apart(ends[0], ends[-1])))
        yield _Group(members, host, stakes, details)


def _gone(variant: Clusters, other: Clusters, scale: np.ndarray) -> Iterator[_Group]:
    """Neighbours that are all far from the other variant's clusters make one group."""
    hosting = set(other.hosts.values())
    left = [place for place in _by_host(variant)[GONE] if place not in hosting]
    left.sort(key=lambda place: -variant.shares[place])
    others = in_features(other.centers, other.features, variant.features)
    while left:
        center = variant.centers[left[0]]
        gaps = np.fmax(((others - center) / scale) ** 2, 0).sum(axis=1)
        near = (((variant.centers[left] - center) / scale) ** 2).sum(axis=1)
        is_member = near <= gaps.min(initial=np.inf) / 2
        members, left = (
            np.compress(is_member, left).tolist(),
            np.compress(~is_member, left).tolist(),
        )
        if variant.sizes[members].sum() < _LEAST_EVENTS:
            continue
        center, share = variant.center_of(members), variant.shares[members].sum()
        if len(others):
            nearest = others[gaps.argmin()]
            stakes = share * np.fmax(((center - nearest) / scale) ** 2, 0)
            details = [
                "{} {} (nearest {})".format(variant.features[f], *_apart(center[f], nearest[f]))
                for f in _telling(stakes)
            ]
        else:
            stakes = np.full(len(center), share)
            details = [f"{variant.features[f]} {center[f]:.4g}" for f in _telling(stakes)]
        yield _Group(members, GONE, stakes, details)


def _telling(stakes: np.ndarray) -> list[int]:
    """The few features in which most is at stake."""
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
    return f"{deed}, with {part} of the events: {'; '.join(details)}."
