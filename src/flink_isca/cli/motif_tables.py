"""Motifs as a table for a terminal."""

import numpy as np
from rich import box
from rich.table import Column, Table

from flink_isca.cli.tables import plain_text
from flink_isca.motifs import GraphMotifs, SeriesMotifs
from flink_isca.report.words import percent

_BARS, _WIDTH = "▁▂▃▄▅▆▇█", 24


def motif_table(found: SeriesMotifs | GraphMotifs) -> Table:
    if isinstance(found, SeriesMotifs):
        table = _table("id", "share", "size", "radius", "shape", last="exemplars")
        for shape in found.motifs:
            table.add_row(
                *(str(shape.id), percent(shape.weight), f"{shape.size:,}", f"{shape.radius:.2f}"),
                _sparkline(shape.shape),
                plain_text(", ".join(map(str, shape.exemplars))),
            )
        return table
    table = _table("id", "kind", "size", "nodes", "strength", "diameter", last="example")
    for motif in found.motifs:
        table.add_row(
            *(str(motif.id), motif.kind, f"{motif.size:,}", f"{motif.nodes:.1f}"),
            *(f"{motif.strength:,.1f}", f"{motif.diameter:.2f}"),
            plain_text(str(motif.examples[0])),
        )
    return table


def _table(*figures: str, last: str) -> Table:
    columns = [Column(name, justify="right", no_wrap=True) for name in figures]
    return Table(
        *columns, last, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True
    )


def _sparkline(shape: list[float]) -> str:
    means = np.array([part.mean() for part in np.array_split(shape, min(len(shape), _WIDTH))])
    heights = (means - means.min()) / (np.ptp(means) or 1) * (len(_BARS) - 1)
    return "".join(_BARS[round(height)] for height in heights)
