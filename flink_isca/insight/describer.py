"""Tally the described fields by cluster, so that any grouping of the clusters can be described.

An event counts for the cluster that it joined. The tally of a cluster that has been merged away
passes to the one that is now nearest to its last event.
"""

import collections
from collections.abc import Iterator, Mapping, Sequence

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.decode.words import shortened
from flink_isca.fields import Description, Field
from flink_isca.insight import descriptions
from flink_isca.limits import MOST_VALUES
from flink_isca.model.event_model import EventModel
from flink_isca.model.vocabulary import ABSENT, OTHER, Vocabulary

_PLACES = 1 + MOST_VALUES
_WORDS_PER_CLUSTER, _USUAL_WORDS = 32, 2000
_EXAMPLE_BYTES = 160
_HEIRS_RADII = 3.0  # A cluster whose last event is further from all others has expired.


class _Tally(msgspec.Struct, omit_defaults=True):
    """One field. `sums` has a row for each cluster, whose first column is the weight counted.

    A number's second column is its sum, and a category has one more for each place.
    """

    kind: str
    sums: bytes = b""  # float64
    is_flag: bool = True  # no value but 0 and 1 has come
    vocabulary: Vocabulary = msgspec.field(default_factory=Vocabulary)
    words: dict[int, dict[str, float]] = {}  # by cluster: the weight of the texts with a word
    usual_words: dict[str, float] = {}
    examples: dict[int, str] = {}

    def table(self, rows: int) -> Array:
        table = np.zeros((rows, {"category": 1 + _PLACES, "text": 1}.get(self.kind, 2)))
        table.flat[: len(self.sums) // 8] = np.frombuffer(self.sums)
        return table

    def add(
        self, ids: Array, rows: Array, values: Array, weights: Array, texts: Mapping[float, str]
    ) -> None:
        """Sums grow event by event, so that batches play no part in their rounding."""
        table, had = self.table(len(ids)), ~np.isnan(values)
        np.add.at(table[:, 0], rows[had], weights[had])
        if self.kind == "category":
            self._add_category(table[:, 1:], rows, values, weights, texts)
        elif self.kind == "text":
            events = (each[had].tolist() for each in (ids[rows], values, weights))
            for cluster, code, weight in zip(*events, strict=True):
                self._add_text(cluster, texts[code], weight)
        else:
            np.add.at(table[:, 1], rows[had], (weights * values)[had])
            self.is_flag &= bool(((values == 0) | (values == 1) | ~had).all())
        self.sums = table.tobytes()

    def _add_category(
        self, table: Array, rows: Array, codes: Array, weights: Array, texts: Mapping[float, str]
    ) -> None:
        places, arrivals = self.vocabulary.place(codes, texts)
        start = 0
        for stop, place, _ in [*arrivals, (len(codes), OTHER, "")]:
            had = start + np.flatnonzero(places[start:stop] != ABSENT)
            np.add.at(table, (rows[had], places[had]), weights[had])
            if place != OTHER:
                table[:, OTHER] += table[:, place]
                table[:, place] = 0
            start = stop

    def _add_text(self, cluster: int, text: str, weight: float) -> None:
        own, usual = self.words.setdefault(cluster, {}), self.usual_words
        for word in descriptions.words_of(text):
            own[word], usual[word] = own.get(word, 0) + weight, usual.get(word, 0) + weight
        self.examples[cluster] = shortened(text, _EXAMPLE_BYTES)

    def pass_on(self, ids: Array, heirs: Array, kept: Array, fade: float) -> None:
        """Keep only the clusters `kept`, each with the tallies of those whose heir it is."""
        old, table = self.table(len(ids)), self.table(len(ids))[: len(kept)] * 0
        np.add.at(table, kept.searchsorted(heirs[heirs >= 0]), fade * old[heirs >= 0])
        self.sums = table.tobytes()
        if self.kind != "text":
            return
        usual = collections.Counter(self.usual_words).most_common(_USUAL_WORDS)
        self.usual_words = {word: fade * count for word, count in usual}
        words, examples, everything = {}, {}, table.sum()
        for heir, texts in zip(kept.tolist(), table[:, 0].tolist(), strict=True):
            givers = ids[heirs == heir].tolist()
            if texts and (counts := self._words_of(givers, fade)):
                ranked = descriptions.telling(counts, texts, self.usual_words, everything)
                words[heir] = {word: counts[word] for word in ranked[:_WORDS_PER_CLUSTER]}
            if example := next(filter(None, map(self.examples.get, [heir, *givers])), None):
                examples[heir] = example
        self.words, self.examples = words, examples

    def _words_of(self, clusters: Sequence[int], factor: float = 1.0) -> dict[str, float]:
        counts: dict[str, float] = {}
        for cluster in clusters:
            for word, count in self.words.get(cluster, {}).items():
                counts[word] = counts.get(word, 0) + factor * count
        return counts

    def describe(
        self, name: str, ids: Array, groups: Sequence[Array]
    ) -> Iterator[Description | None]:
        """`groups` has the rows of each. One in which no event had the field gets None."""
        table = self.table(len(ids))
        total = table.sum(axis=0)
        for rows in groups:
            own = table[rows].sum(axis=0)
            if not own[0]:
                yield None
            elif self.kind == "category":
                shares = (
                    dict(zip(self.vocabulary.values, (row[2:] / row[0]).tolist(), strict=False))
                    for row in (own, total)
                )
                yield descriptions.of_category(name, *shares)
            elif self.kind == "text":
                heaviest = ids[rows[np.argsort(-table[rows, 0], kind="stable")]].tolist()
                counts = self._words_of(heaviest)
                words = descriptions.telling(counts, own[0], self.usual_words, total[0])
                examples = list(filter(None, map(self.examples.get, heaviest)))
                yield descriptions.of_text(name, words[: descriptions.WORDS], examples)
            else:
                means = own[1] / own[0], total[1] / total[0]
                yield descriptions.of_number(name, *means, self.is_flag)


class Describer(msgspec.Struct, omit_defaults=True):
    ids: bytes = b""  # int64: the clusters that have a row, in the order of their first events
    last_events: bytes = b""  # float64: a row for each
    halvings: float = 0.0  # the model's, at the last step
    tallies: dict[str, _Tally] = {}

    def note(
        self,
        fields: Sequence[Field],
        values: Array,
        weights: Array,
        clusters: Array,
        texts: Mapping[float, str],
    ) -> None:
        """Take in events that were just learned. The described `fields` are their last columns."""
        if not (joined := clusters >= 0).all():
            values, weights, clusters = values[joined], weights[joined], clusters[joined]
        known, width = np.frombuffer(self.ids, np.int64), values.shape[1] - len(fields)
        present, firsts = np.unique(clusters, return_index=True)
        ids = np.concatenate([known, clusters[np.sort(firsts[~np.isin(present, known)])]])
        order = ids.argsort()
        rows = order[ids.searchsorted(clusters, sorter=order)]
        last_events, lasts = np.zeros((len(ids), width)), np.full(len(ids), -1)
        last_events.flat[: len(self.last_events) // 8] = np.frombuffer(self.last_events)
        np.maximum.at(lasts, rows, np.arange(len(rows)))
        last_events[lasts >= 0] = values[lasts[lasts >= 0], :width]
        self.ids, self.last_events = ids.tobytes(), last_events.tobytes()
        self._follow(fields)
        for column, tally in enumerate(self.tallies.values(), width):
            tally.add(ids, rows, values[:, column], weights, texts)

    def step(self, model: EventModel) -> None:
        """Forget as the model has, and keep a row only for each living cluster."""
        fade, self.halvings = 0.5 ** max(model.halvings - self.halvings, 0), model.halvings
        if not self.ids:
            return
        ids, heirs = np.frombuffer(self.ids, np.int64), self._heirs(model)
        kept, rows = np.unique(heirs, return_index=True)
        kept, rows = kept[kept >= 0], rows[kept >= 0]
        for tally in self.tallies.values():
            tally.pass_on(ids, heirs, kept, fade)
        last_events = np.frombuffer(self.last_events).reshape(len(ids), -1)
        self.ids, self.last_events = kept.tobytes(), last_events[rows].tobytes()

    def describe(
        self, model: EventModel, groups: Sequence[Sequence[int]]
    ) -> list[dict[str, Description]]:
        """Each described field, for each group of clusters' ids. It changes nothing."""
        described: list[dict[str, Description]] = [{} for _ in groups]
        if self.ids:
            ids, heirs = np.frombuffer(self.ids, np.int64), self._heirs(model)
            rows = [np.flatnonzero(np.isin(heirs, members)) for members in groups]
            for name, tally in self.tallies.items():
                for own, said in zip(described, tally.describe(name, ids, rows), strict=True):
                    own.update({name: said} if said else {})
        return described

    def _follow(self, fields: Sequence[Field]) -> None:
        """The described fields may change at a resume. A new one starts from nothing."""
        tallies = {}
        for field in fields:
            kind, tally = (
                "number" if field.kind == "flag" else field.kind,
                self.tallies.get(field.name),
            )
            tallies[field.name] = tally if tally and tally.kind == kind else _Tally(kind)
        self.tallies = tallies

    def _heirs(self, model: EventModel) -> Array:
        """For each row, the living cluster that now holds its events, or -1."""
        heirs = np.frombuffer(self.ids, np.int64).copy()
        if (is_gone := ~np.isin(heirs, model.living_ids)).any():
            last_events = np.frombuffer(self.last_events).reshape(len(heirs), -1)
            nearest, distances = model.nearest(last_events[is_gone])
            reach = _HEIRS_RADII * model.published.radii.max(initial=0)
            heirs[is_gone] = np.where(distances <= reach, nearest, -1)
        return heirs
