import pandas as pd
import pytest
from generated import FEATURES, visits

from flink_isca import ISCA


@pytest.fixture(scope="module")
def events():
    return pd.DataFrame(visits(4000), columns=FEATURES)


@pytest.fixture
def summary(events):
    return ISCA(max_clusters=60).fit(events, ids=range(len(events))).summary()
