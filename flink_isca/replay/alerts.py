"""Each variant's alerts in a replay's result, and what they add to a candidate's verdict."""

import logging
from collections.abc import Sequence

from flink_isca.alerts import AlertRecord
from flink_isca.analysis.report.words import counted
from flink_isca.replay.incidents import score
from flink_isca.replay.result import Incident, IncidentScore, VariantResult, Verdict
from flink_isca.replay.rules import UNCHANGED

log = logging.getLogger(__name__)


def add_alerts(
    variants: Sequence[VariantResult],
    alerts: Sequence[Sequence[AlertRecord]],
    incidents: Sequence[Incident] | None,
) -> None:
    """The live variant comes first."""
    live = variants[0]
    for own, records in zip(variants, alerts, strict=True):
        own.alerts = sorted(records, key=lambda a: (a.time.timestamp() if a.time else 0, a.key))
        own.incidents = None if incidents is None else score(records, incidents)
        if own is not live:
            _judge(live, own)
    if unknown := {i.key for i in incidents or () if i.key} - {key.key for key in live.keys}:
        log.warning(
            "The input lacks %s of the incidents, such as %r. Theirs count as missed.",
            counted(len(unknown), "key"),
            min(unknown),
        )


def _judge(live: VariantResult, own: VariantResult) -> None:
    """Only known incidents can tell whether more alerts are better or worse."""
    rest = "" if own.reason == UNCHANGED else f" {own.reason}"
    if live.incidents and own.incidents and (verdict := _verdict(live.incidents, own.incidents)):
        old, new = live.incidents, own.incidents
        own.reason = (
            f"It catches {new.caught:,} of {counted(new.incidents, 'incident')} with "
            f"{counted(new.false, 'false alert')}, against {old.caught:,} with {old.false:,}.{rest}"
        )
        verdicts = {own.verdict, verdict} - {"same"}
        is_clear = len(verdicts) == 1
        own.verdict = verdict if is_clear else "different" if "better" in verdicts else "worse"
    elif not rest and (after := len(own.raised)) != (before := len(live.raised)):
        own.reason = (
            f"The personas are as good. It raises {counted(after, 'alert')}, against {before:,}."
        )


def _verdict(live: IncidentScore, own: IncidentScore) -> Verdict | None:
    gains = own.caught - live.caught, live.false - own.false
    if not any(gains):
        return None
    return "better" if min(gains) >= 0 else "worse" if max(gains) <= 0 else "different"
