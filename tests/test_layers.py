import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import flink_isca

SOURCE = Path(flink_isca.__file__).parent
LAYERS = [
    {"compiled"},
    {"decode"},
    {"order"},
    {"model"},
    {"insight"},
    {"entities"},
    {"publish"},
    {"flink", "kafka", "files", "java"},
    {"motifs", "analysis", "replay"},
    {"serve"},
    {"cli"},
]


@pytest.mark.parametrize("height", range(len(LAYERS) - 1))
def test_imports_point_down_only(height):
    above = set().union(*LAYERS[height + 1 :])
    for module in (path for name in LAYERS[height] for path in (SOURCE / name).rglob("*.py")):
        imported = re.findall(r"(?:from|import) flink_isca(?:\.| import )(\w+)", module.read_text())
        assert not above.intersection(imported), module


@pytest.mark.parametrize(
    ("program", "absent"),
    [
        ("from flink_isca import ISCA; ISCA().fit([[1.0]]).summary()", {"pyflink", "kafka"}),
        ("import flink_isca.publish.key_operator, flink_isca.order.lane", {"pyflink", "kafka"}),
        ("import flink_isca.cli", {"pyflink", "kafka", "numba", "numpy", "polars"}),
    ],
)
def test_a_layer_loads_nothing_that_it_does_not_need(program, absent):
    report = f"{program}; import sys; print(*sys.modules)"
    assert not absent.intersection(
        subprocess.check_output([sys.executable, "-c", report], text=True).split()
    )


def test_no_two_classes_share_a_name():
    sources = (module.read_text() for module in SOURCE.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []
