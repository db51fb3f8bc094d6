"""Offline work on a summary. None of it needs the events or the model."""

from flink_isca.analysis.anchors import anchors_toml, read_anchors
from flink_isca.analysis.assignment import assign
from flink_isca.analysis.choice import Choice, choose_k
from flink_isca.analysis.frames import export, to_frame
from flink_isca.analysis.hierarchy import Hierarchy
from flink_isca.analysis.partition import kmeans, regroup
from flink_isca.analysis.training import summarize_classes, training_set

__all__ = [
    "Choice",
    "Hierarchy",
    "anchors_toml",
    "assign",
    "choose_k",
    "export",
    "kmeans",
    "read_anchors",
    "regroup",
    "summarize_classes",
    "to_frame",
    "training_set",
]
