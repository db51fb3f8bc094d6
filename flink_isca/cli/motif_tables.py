"""Motifs as a table for a terminal."""

import numpy as np
from rich.table import Table

from flink_isca.analysis.report.words import percent
from flink_isca.cli.tables import plain_text, sparkline, table_of
from flink_isca.motifs import GraphMotifs, SeriesMotifs

_WIDTH = 24


def motif_table(found: SeriesMotifs | GraphMotifs) -> Table:
    if isinstance(found, SeriesMotifs):
        table = table_of("id", "share", "size", "radius", "shape")
        table.add_column("exemplars")
        for shape in found.motifs:
            table.add_row(
                *(str(shape.id), percent(shape.weight), f"{shape.size:,}", f"{shape.radius:.2f}"),
                _outline(shape.shape),
                plain_text(", ".join(map(str, shape.exemplars))),
            )
        return table
    table = table_of("id", "kind", "size", "nodes", "strength", "diameter")
    table.add_column("example")
    for motif in found.motifs:
        table.add_row(
            *(str(motif.id), motif.kind, f"{motif.size:,}", f"{motif.nodes:.1f}"),
            *(f"{motif.strength:,.1f}", f"{motif.diameter:.2f}"),
            plain_text(str(motif.examples[0])),
        )
    return table


def _outline(shape: list[float]) -> str:
    means = np.array([part.mean() for part in np.array_split(shape, min(len(shape), _WIDTH))])
    return sparkline((means - means.min()) / (np.ptp(means) or 1))
