"""Group a step's clusters into segments that keep their ids."""

from collections.abc import Mapping

import msgspec

from flink_isca.compiled.layout import Array
from flink_isca.insight.observer import annotate_alone
from flink_isca.insight.settings import InsightSettings
from flink_isca.model.settings import ModelSettings
from flink_isca.model.summary import Summary


class Lineage(msgspec.Struct, omit_defaults=True):
    def annotate(
        self,
        summary: Summary,
        overlaps: Mapping[int, Array],
        settings: InsightSettings,
        model: ModelSettings,
        regroup: bool,
    ) -> None:
        annotate_alone(summary, settings, model, None)
