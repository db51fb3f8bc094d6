"""Compile, or load, every kernel that the stream logic uses."""

from flink_isca import model
from flink_isca.insight import observer
from flink_isca.stream.json_cells import JsonCells


def warm_up() -> None:
    model.warm_up()
    observer.warm_up()
    JsonCells.of([b'{"field": "text"}'], ["field"]).text(0)
