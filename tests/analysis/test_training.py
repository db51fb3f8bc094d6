import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

from flink_isca.analysis import summarize_classes, training_set
from flink_isca.errors import InputError

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_a_training_set_keeps_each_classs_weight_and_mean(events):
    labels = np.where(events["dwell"] > 230, "buyer", "other")
    labels[:3] = "rare"
    X, y, weights = training_set(summarize_classes(events, labels, 50))
    assert len(X) == 50
    for name in ("buyer", "other", "rare"):
        assert weights[y == name].sum() == (labels == name).sum()
        mean = np.average(X[y == name], axis=0, weights=weights[y == name])
        assert mean == pytest.approx(events[labels == name].mean())


def test_a_row_with_no_class_is_refused():
    with pytest.raises(InputError, match="a class in y for each"):
        summarize_classes([[1], [2]], [1, np.nan])


def test_the_lightgbm_example_reports_both_aucs(events, tmp_path, monkeypatch, capsys):
    events.assign(bought=events["basket"] > 80).to_csv(file := tmp_path / "visits.csv", index=False)
    monkeypatch.setattr(sys, "argv", ["", str(file), "bought"])
    runpy.run_path(str(EXAMPLES / "training_set.py"), run_name="__main__")
    aucs = re.findall(r"(?:all 3,000 rows|500 weighted points) +([\d.]+)", capsys.readouterr().out)
    assert [float(auc) > 0.99 for auc in aucs] == [True, True]


def test_the_ab_example_foresees_each_arms_rate(capsys):
    runpy.run_path(str(EXAMPLES / "ab_estimate.py"), run_name="__main__")
    rates = np.array(re.findall(r"([\d.]+)%", capsys.readouterr().out), float).reshape(2, 2)
    assert rates[:, 0] == pytest.approx(rates[:, 1], abs=0.4)
