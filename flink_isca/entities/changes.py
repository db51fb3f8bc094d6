"""Which entities need a new record after a step, or after a message between two steps.

A record that was written between steps is written again at the next, so that what the output holds
after a step does not depend on when the job was idle.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from flink_isca.compiled.layout import Array
from flink_isca.entities.census import Census
from flink_isca.entities.ledger import Ledger
from flink_isca.entities.records import EntityUpdates

Labels = Mapping[int, str]

_SWEPT_SHARE = 0.25  # of a block that may be forgotten entities
# A score alone is news if it moves by the first number of tenths, to or from at least the second.
_SCORE_STEP, _NOTABLE_SCORE = 10, 20


def updates(
    census: Census, ledger: Ledger, at_step: Labels, written: Labels
) -> Iterator[EntityUpdates]:
    """Note each entity's segment, and give its record if one is due.

    The labels are those of the last step, and of the last message.
    """
    summary, labels, segments = census.summary, census.labels, census.segments
    is_step = summary.reason == "step"

    def differs(now: Array, before: Array, then: Labels) -> Array:
        renamed = [1 + number for number, label in labels.items() if then.get(number) != label]
        return (now != before) | np.isin(now, renamed)

    for start, roll in ledger.rolls():
        marks, now = roll.marks, np.zeros(len(roll.keys), np.int32)
        rows, places = census.places.get(start, (now[:0], now[:0]))
        now[rows] = 1 + segments[places]
        changed, due = (
            differs(now, marks["segment"], at_step),
            differs(now, marks["written"], written),
        )
        scores = np.zeros_like(marks["score"])
        scores[rows] = _marked(census.scores.get(start, np.empty(0)))
        scores = np.where(changed | _is_news(scores, marks["score"]), scores, marks["score"])
        if summary.reason in ("step", "end"):
            due |= marks["ahead"] | (scores != marks["written_score"])
        else:
            due |= _is_news(scores, marks["written_score"])
        due |= summary.reason == "resumed"  # Any of the last records may have been lost.
        due &= (now > 0) | (marks["written"] > 0)
        times = np.where(changed, census.now, marks["since"])
        if due.any():
            shown = np.where(scores[due] > 0, (scores[due] - 1.0) / 10, np.nan)
            yield EntityUpdates(summary.key, roll.ids[due], now[due] - 1, shown, times[due], labels)
        marks["written_score"][due] = scores[due]
        marks["written"], marks["ahead"][due] = now, changed[due]
        if is_step:
            marks["segment"], marks["since"], marks["score"] = now, times, scores
            marks["ahead"][:], marks["forgotten"][:] = False, True
            marks["forgotten"][rows] = False
        if is_step or due.any():
            ledger.blocks.put_roll(start, roll)
        if is_step and marks["forgotten"].mean() > _SWEPT_SHARE:
            ledger.sweep(start)


def _marked(scores: Array) -> Array:
    return np.nan_to_num(1 + np.rint(10 * scores.clip(max=6000)))


def _is_news(now: Array, before: Array) -> Array:
    high, low = np.maximum(now, before), np.minimum(now, before)
    return (high - low >= _SCORE_STEP) & (high > _NOTABLE_SCORE)
