"""A replay with `--entity`: every variant takes all events, and then places the same entities.

Each step learns the profiles afresh, so there is nothing to score before it is learned.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from flink_isca.decode.events import Events
from flink_isca.order.delivery import Timer
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.replay.candidates import ASK_FOR_OUTCOME, changes, incomparable
from flink_isca.replay.evidence import Evidence
from flink_isca.replay.feed import Feed
from flink_isca.replay.matching import Final, Matching, Placement
from flink_isca.replay.outputs import add_error_changes, case_of, variants_of
from flink_isca.replay.result import Personas, VariantResult
from flink_isca.replay.trial import KeyReplay
from flink_isca.replay.verdict import judge_variant, pooled
from flink_isca.settings import Settings

_OTHER_SPAN = 1.5
_LEAST_PENDING = 100_000  # outcomes, before they are summed by entity


class EntityTrial(KeyReplay):
    def __init__(self, key: str, feed: Feed, operators: Sequence[KeyOperator]) -> None:
        super().__init__(key, feed, operators)
        self._outcomes = pl.DataFrame(
            schema={"id": pl.Binary, "sum": pl.Float64, "count": pl.Int64}
        )
        self._summed = 0

    def on_events(self, events: Events) -> None:
        for variant in range(len(self._operators)):
            if own := self._feed.events_of(variant, events):
                self._deliver(variant, own)
        if self._feed.outcome and events.ids is not None:
            known = np.abs(outcomes := self._feed.outcomes_of(events.table)) < 1e50
            columns = events.ids[known], outcomes[known], np.ones(known.sum(), np.int64)
            self._outcomes.extend(pl.DataFrame(list(columns), self._outcomes.schema, orient="col"))
            if len(self._outcomes) > 2 * self._summed + _LEAST_PENDING:
                self._sum_outcomes()

    def on_end(self) -> None:
        self._sum_outcomes()
        for variant in range(len(self._operators)):
            self._deliver(variant, Timer("end"))

    def evidence(self, variant: int, name: str) -> Evidence:
        """On the entities of the live variant and this one. One that it lacks has no persona."""
        live = Final(self.summaries[0])
        finals = live, Final(self.summaries[variant]) if variant else live
        if not all(final.given for final in finals):
            return Evidence(name, finals, None)
        both = self._placed(0).join(
            self._placed(variant), "id", "full", coalesce=True, maintain_order="left_right"
        )
        both = both.with_columns(
            pl.col(pl.Int64).fill_null(-1), pl.col(pl.Float64).fill_null(np.inf)
        )
        old, new = (
            Placement(both[f"place{end}"].to_numpy(), both[f"reach{end}"].to_numpy())
            for end in ("", "_right")
        )
        outcomes = self._mean_outcomes(both) if self._feed.outcome else None
        counts = self._feed.segment_counts(variant)
        return Evidence(
            name, finals, Matching.of_events(old, new), counts, None, outcomes, len(both)
        )

    def _placed(self, variant: int) -> pl.DataFrame:
        """Each live entity's `id`, with its place among the final clusters and its reach."""
        clusters = Final(self.summaries[variant]).clusters
        parts = [pl.DataFrame(schema={"id": pl.Binary, "place": pl.Int64, "reach": pl.Float64})]
        for block in self._operators[variant].placed(self._key) if len(clusters) else ():
            columns = [block.ids, *Placement.of(clusters, block.rows)]
            parts.append(pl.DataFrame(columns, parts[0].schema, orient="col"))
        return pl.concat(parts)

    def _mean_outcomes(self, entities: pl.DataFrame) -> np.ndarray:
        found = entities.join(self._outcomes, "id", "left", maintain_order="left")
        return (found["sum"] / found["count"]).to_numpy()

    def _sum_outcomes(self) -> None:
        self._outcomes = self._outcomes.group_by("id", maintain_order=True).sum()
        self._summed = len(self._outcomes)


def assess_entities(
    feed: Feed, names: Sequence[str], trials: Mapping[str, EntityTrial]
) -> tuple[list[VariantResult], list[Personas]]:
    """The live variant, and then each candidate."""
    for trial in trials.values():
        trial.on_end()
    live = feed.variants[0]
    variants: list[VariantResult] = []
    personas = []
    for at, (name, own) in enumerate(zip(names, feed.variants, strict=True)):
        caveat, cases = _incomparable(live, own), []
        for key, trial in sorted(trials.items()):
            cases.append(case_of(key, trial.evidence(at, name), caveat))
        first, second = variants_of(name, cases)
        # Under another window the profiles are other points, whose errors do not rank.
        if not caveat and live.entity == own.entity:
            add_error_changes(second, cases)
        pair = pooled(cases)
        variants.append(second if at else first)
        personas.append(pair[bool(at)])
        if at:
            judge_variant(variants[0], second, pair, cases, caveat)
            second.changes = changes(live, own)
            variants[0].changes |= changes(own, live)
    return variants, personas


def _incomparable(live: Settings, own: Settings) -> str:
    if live.model.scale != own.model.scale:
        return "The scales differ, so the profiles' errors do not rank." + ASK_FOR_OUTCOME
    spans = (live.entity.window, own.entity.window), (live.entity.visit_gap, own.entity.visit_gap)
    if any(max(pair) > _OTHER_SPAN * min(pair) for pair in spans):
        return "The profiles measure other things, so they do not rank." + ASK_FOR_OUTCOME
    return incomparable(live, own)
