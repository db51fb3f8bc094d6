import numpy as np
import pytest

from flink_isca import inputs
from flink_isca.decode.events import Events
from flink_isca.decode.variants import Variants
from flink_isca.files.reader import FileInput
from flink_isca.settings import load


class Reading:
    """What the stream logic is given of a file."""

    def __init__(self, path, overrides):
        settings = load(overrides=overrides)
        file = FileInput(path, settings.file, settings.input)
        settings = inputs.settle_file(file, settings)
        batches = list(inputs.decode_file(file, Variants([settings]), inputs.Tally()))
        events = Events.join([batch.events for batch in batches])
        self.features = list(settings.input.features)
        self.keys = [events.keys[code] for code in events.codes]
        self.times = None if events.times is None else events.times.tolist()
        self.values = np.where(np.isnan(events.values), None, events.values).tolist()
        self.rejected = [record for batch in batches for record in batch.rejected]


@pytest.fixture
def read(tmp_path):
    """Reads a path, or saves some text or bytes and reads those."""

    def read(contents, file=None, **roles):
        path = contents
        if isinstance(contents, str | bytes):
            path = tmp_path / "events.csv"
            path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return Reading(path, {"input": roles, "file": file or {}})

    return read
