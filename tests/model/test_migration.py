"""Models that release 0.1.0 stored open whole, and go on as they would have."""

import json
from pathlib import Path

import numpy as np
import pytest
from model.streams import THREE, blobs, error

from flink_isca import ISCA
from flink_isca.errors import StateError
from flink_isca.model import Model

RELEASED = Path(__file__).parents[1] / "released/0.1.0"
CASES = json.loads((RELEASED / "models.json").read_text())


def stored(name):
    return (RELEASED / f"{name}.isca").read_bytes()


def shown(model):
    summary = model.summary()
    clusters = [[cluster.id, cluster.size, cluster.center] for cluster in summary.clusters]
    return {"events": summary.events, "clusters": clusters}


def continued(model, name):
    model.learn(np.array(CASES[name]["rows"], float), np.array(CASES[name]["times"]))
    return model


@pytest.mark.parametrize("name", CASES)
def test_a_released_model_goes_on_bit_for_bit(name):
    model = Model.from_bytes(stored(name))
    assert shown(model) == CASES[name]["stored"]
    assert shown(continued(Model.from_bytes(model.to_bytes()), name)) == CASES[name]["after"]


def test_a_released_model_keeps_its_settings_and_anchors():
    model = ISCA.from_bytes(stored("anchored"))
    summary, settings = model.summary(), model.get_params()
    assert (summary.events, summary.features) == (600, ["dwell", "cart_rate"])
    assert [cluster.anchor for cluster in summary.clusters] == ["home", None, None]
    assert error(THREE, model.cluster_centers_) < 0.02**2
    assert (settings["max_radius"], settings["half_life"], settings["scale"]) == (0.3, "7h", "std")
    assert len(model.partial_fit(blobs(THREE, 100)).cluster_centers_) == 3


def test_any_changed_or_missing_byte_of_a_released_model_is_refused():
    data = stored("anchored")
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :]):
            with pytest.raises(StateError):
                Model.from_bytes(damaged)
