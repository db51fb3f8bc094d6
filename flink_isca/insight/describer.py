"""Tally the described fields by cluster, so that any grouping of the clusters can be described.

An event counts for the cluster that it joined. The tally of a cluster that has been merged away
passes to the one that is now nearest to its last event.
"""

import collections
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

import msgspec
import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.decode.words import shortened
from flink_isca.fields import Description, Field
from flink_isca.insight import descriptions
from flink_isca.insight.landmarks import rows_of
from flink_isca.limits import MOST_VALUES
from flink_isca.model.event_model import EventModel
from flink_isca.model.summary import Summary
from flink_isca.model.vocabulary import ABSENT, OTHER, Vocabulary

_PLACES = 1 + MOST_VALUES
_WORDS_PER_CLUSTER, _USUAL_WORDS = 32, 2000
_EXAMPLE_BYTES = 160
_EVENTS_PER_STEP = 2048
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
            self._add_texts(zip(*events, strict=True), texts)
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

    def _add_texts(
        self, events: Iterable[tuple[int, float, float]], texts: Mapping[float, str]
    ) -> None:
        usual, last_codes = self.usual_words, {}
        for cluster, code, weight in events:
            own, last_codes[cluster] = self.words.setdefault(cluster, {}), code
            for word in descriptions.words_of(texts[code]):
                own[word] = own.get(word, 0.0) + weight
                usual[word] = usual.get(word, 0.0) + weight
        for cluster, code in last_codes.items():
            self.examples[cluster] = shortened(texts[code], _EXAMPLE_BYTES)

    def pass_on(self, ids: Array, heirs: Array, kept: Array, fade: float) -> None:
        """Keep only the clusters `kept`, each with the tallies of those whose heir it is."""
        old = self.table(len(ids))
        table = np.zeros((len(kept), old.shape[1]))
        np.add.at(table, kept.searchsorted(heirs[heirs >= 0]), fade * old[heirs >= 0])
        self.sums = table.tobytes()
        if self.kind != "text":
            return
        usual = collections.Counter(self.usual_words).most_common(_USUAL_WORDS)
        self.usual_words = {word: fade * count for word, count in usual}
        words, examples, everything = {}, {}, float(table.sum())
        givers_of = collections.defaultdict(list)
        for giver, heir in zip(ids.tolist(), heirs.tolist(), strict=True):
            givers_of[heir].append(giver)
        for heir, texts in zip(kept.tolist(), table[:, 0].tolist(), strict=True):
            givers = givers_of[heir]
            if texts and (counts := self._words_of(givers, fade)):
                ranked = descriptions.promising(counts, texts, self.usual_words, everything)
                words[heir] = {word: counts[word] for word in ranked[:_WORDS_PER_CLUSTER]}
            if example := next(filter(None, map(self.examples.get, [heir, *givers])), None):
                examples[heir] = example
        self.words, self.examples = words, examples

    def _words_of(self, clusters: Sequence[int], factor: float = 1.0) -> dict[str, float]:
        first, *others = [self.words.get(cluster, {}) for cluster in clusters]
        counts = {word: factor * count for word, count in first.items()}
        for own in others:
            for word, count in own.items():
                counts[word] = counts.get(word, 0.0) + factor * count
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
                words = descriptions.telling(counts, own.item(0), self.usual_words, total.item(0))
                examples = list(filter(None, map(self.examples.get, heaviest)))
                yield descriptions.of_text(name, words[: descriptions.WORDS], examples)
            else:
                means = own[1] / own[0], total[1] / total[0]
                yield descriptions.of_number(name, *means, self.is_flag)


class Describer(msgspec.Struct, omit_defaults=True):
    ids: bytes = b""  # int64: the clusters that have a row, in the order of their first events
    last_events: bytes = b""  # float64: a row for each
    step_at: int = 0  # events
    halvings: float = math.inf  # the model's, at the last step
    tallies: dict[str, _Tally] = {}

    def follow(self, fields: Sequence[Field]) -> None:
        """The described fields may change at a resume. A new one starts from nothing."""
        tallies = {}
        for field in fields:
            kind, tally = (
                "number" if field.kind == "flag" else field.kind,
                self.tallies.get(field.name),
            )
            tallies[field.name] = tally if tally and tally.kind == kind else _Tally(kind)
        self.tallies = tallies
        if not tallies:
            self.ids = self.last_events = b""

    def note(
        self,
        values: Array,
        described: Array,
        weights: Array,
        clusters: Array,
        texts: Mapping[float, str],
    ) -> None:
        """Take in events that were just learned: their features, and their described fields."""
        if not self.tallies:
            return
        if not (joined := clusters >= 0).all():
            values, described = values[joined], described[joined]
            weights, clusters = weights[joined], clusters[joined]
        ids = np.frombuffer(self.ids, np.int64)
        if len(new := clusters[rows_of(np.sort(ids), clusters) < 0]):
            ids = np.concatenate([ids, list(dict.fromkeys(new.tolist()))])
        order = ids.argsort()
        rows = order[rows_of(ids[order], clusters)]
        last_events, lasts = np.zeros((len(ids), values.shape[1])), np.full(len(ids), -1)
        last_events.flat[: len(self.last_events) // 8] = np.frombuffer(self.last_events)
        np.maximum.at(lasts, rows, np.arange(len(rows)))
        last_events[lasts >= 0] = values[lasts[lasts >= 0]]
        self.ids, self.last_events = ids.tobytes(), last_events.tobytes()
        for column, tally in enumerate(self.tallies.values()):
            tally.add(ids, rows, described[:, column], weights, texts)

    def check(self, model: EventModel) -> None:
        """At points that the events fix, forget as the model has and drop the gone clusters."""
        if not self.ids or model.events < self.step_at:
            return
        self.step_at = model.events + min(model.events // 2, _EVENTS_PER_STEP)
        fade, self.halvings = 0.5 ** max(model.halvings - self.halvings, 0), model.halvings
        ids, heirs = np.frombuffer(self.ids, np.int64), self._heirs(model)
        kept, rows = np.unique(heirs, return_index=True)
        kept, rows = kept[kept >= 0], rows[kept >= 0]
        for tally in self.tallies.values():
            tally.pass_on(ids, heirs, kept, fade)
        last_events = np.frombuffer(self.last_events).reshape(len(ids), -1)
        self.ids, self.last_events = kept.tobytes(), last_events[rows].tobytes()

    def annotate(self, summary: Summary, model: EventModel) -> None:
        """Describe each segment. It changes nothing here."""
        if not self.tallies:
            return
        groups = [segment.members for segment in summary.segments]
        for name, said in self._describe(model, groups, self.tallies):
            for segment, description in zip(summary.segments, said, strict=True):
                segment.describe.update({name: description} if description else {})

    def telling_words(self, model: EventModel, members: list[int]) -> list[str]:
        """Those of the first described text, for some clusters."""
        texts = [name for name, tally in self.tallies.items() if tally.kind == "text"]
        said = (each for _, own in self._describe(model, [members], texts[:1]) for each in own)
        return next((description.words for description in said if description), [])

    def _describe(
        self, model: EventModel, groups: Sequence[Sequence[int]], names: Collection[str]
    ) -> Iterator[tuple[str, Iterator[Description | None]]]:
        if self.ids and names:
            ids, heirs = np.frombuffer(self.ids, np.int64), self._heirs(model)
            rows = [np.flatnonzero(rows_of(np.sort(own), heirs) >= 0) for own in groups]
            yield from ((name, self.tallies[name].describe(name, ids, rows)) for name in names)

    def _heirs(self, model: EventModel) -> Array:
        """For each row, the living cluster that now holds its events, or -1."""
        heirs = np.frombuffer(self.ids, np.int64).copy()
        if (is_gone := rows_of(np.sort(model.living_ids), heirs) < 0).any():
            last_events = np.frombuffer(self.last_events).reshape(len(heirs), -1)
            nearest, distances = model.nearest(last_events[is_gone])
            reach = _HEIRS_RADII * model.published.radii.max(initial=0)
            heirs[is_gone] = np.where(distances <= reach, nearest, -1)
        return heirs
