"""Generated series and payment graphs, with the patterns that were planted in them."""

from typing import NamedTuple

import numpy as np


def shifted_shapes(count, length, shapes=3, seed=0):
    """Noisy rows of one or more bumps, each shifted in time, and their numbers of bumps."""
    random = np.random.default_rng(seed)
    bumps = 1 + np.arange(count) % shapes
    phases = (np.linspace(0, 1, length) - random.uniform(0.05, 0.25, (count, 1))) / 0.7
    waves = np.sin(np.pi * bumps[:, None] * phases.clip(0, 1)) ** 2
    return waves + random.normal(0, 0.05, waves.shape), bumps


class Payments(NamedTuple):
    edges: list[tuple[str, str]]
    rings: list[list[str]]
    collectors: list[str]


def payments(accounts=2000, planted=15, rounds=5, seed=0):
    """Accounts pay three others at random. Among those same accounts, rings of 3 to 6 pass money
    round `rounds` times, and collectors are paid once by 15 to 30 more."""
    random = np.random.default_rng(seed)
    names = np.array([f"account-{number}" for number in range(accounts)])
    edges = random.choice(names, (3 * accounts, 2)).tolist()
    unused = iter(random.permutation(names).tolist())
    rings = [[next(unused) for _ in range(random.integers(3, 7))] for _ in range(planted)]
    for ring in rings:
        edges += rounds * list(zip(ring, ring[1:] + ring[:1], strict=True))
    collectors = [next(unused) for _ in range(planted)]
    for collector in collectors:
        payers = random.choice(names, random.integers(15, 31), replace=False).tolist()
        edges += [(payer, collector) for payer in payers]
    return Payments([(payer, payee) for payer, payee in edges], rings, collectors)


def recovery(found, kind, planted):
    """(recall, precision) of the motifs of this kind that hold mostly planted subgraphs."""
    identity = frozenset if kind == "ring" else lambda nodes: nodes[0]
    wanted = set(map(frozenset, planted)) if kind == "ring" else set(planted)
    flagged = []
    for motif in found.motifs:
        members = [
            identity(found.subgraphs[row]) for row in np.flatnonzero(found.labels == motif.id)
        ]
        if motif.kind == kind and 2 * sum(member in wanted for member in members) > len(members):
            flagged += members
    hits = len(wanted.intersection(flagged))
    return hits / len(wanted), hits / max(len(flagged), 1)
