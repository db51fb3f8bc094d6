"""A few weighted representatives of many time series, or of a graph's small subgraphs."""

from flink_isca.motifs.graph import GraphMotif, GraphMotifs, Subgraph, graph_motifs
from flink_isca.motifs.series import SeriesMotif, SeriesMotifs, series_motifs

__all__ = [
    "GraphMotif",
    "GraphMotifs",
    "SeriesMotif",
    "SeriesMotifs",
    "Subgraph",
    "graph_motifs",
    "series_motifs",
]
