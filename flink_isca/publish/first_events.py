"""A key's first few events, which are stored in place of its model.

They are a fraction of its size, and learning them again is quicker than decoding it.
"""

import math

import msgspec
import numpy as np

from flink_isca.declare import by_identity
from flink_isca.decode.events import TIME, VALUES, Events
from flink_isca.decode.words import code_of
from flink_isca.model.event_model import EventModel
from flink_isca.settings import Settings

MOST_EVENTS = 32


class FirstEvents(msgspec.Struct, omit_defaults=True):
    blank: bytes  # the model as it was before them, which has its settings and fields
    table: bytes = b""  # float64: for each event its time, its weight and its features
    ids: list[bytes] = []  # up to the last event that had one
    texts: list[str] = []  # the values of their categories

    @classmethod
    def under(cls, settings: Settings) -> "FirstEvents | None":
        """A model that diverts outliers does not count them, and so has no place among its rows."""
        return None if settings.model.outlier_deviations else cls(_blank(settings))

    def add(self, events: Events, model: EventModel) -> bool:
        """Take in the events that `model` is about to learn, and say whether they fit."""
        if model.events + len(events) > MOST_EVENTS:
            return False
        rows = events.table[:, TIME : VALUES.start + model.input_width]
        if self.table and math.isnan(np.frombuffer(self.table)[0]) != (events.times is None):
            return False
        self.table += rows.tobytes()
        if events.ids is not None:
            self.ids += [b""] * (model.events - len(self.ids)) + events.ids.tolist()
        if texts := events.words.texts:
            columns = [field.column for field in model.fields if field.kind == "category"]
            codes = events.values[:, columns].ravel().tolist()
            own = [texts[code] for code in codes if code == code]
            self.texts = list(dict.fromkeys(self.texts + own))
        return True

    def are_under(self, settings: Settings) -> bool:
        return self.blank == _blank(settings)

    def learned(self, settings: Settings, published: int) -> EventModel:
        """The model that they made. Its last message was after `published` of them."""
        if self.are_under(settings):
            model = EventModel(settings.model, settings.input.clustered)
        else:
            model = EventModel.from_bytes(self.blank)
        table = np.frombuffer(self.table).reshape(-1, 2 + model.input_width)
        ids = np.array(self.ids + [b""] * (len(table) - len(self.ids))) if self.ids else None
        texts = {code_of(text): text for text in self.texts}
        for start, stop in (0, published), (published, len(table)):
            if start < stop:
                rows = table[start:stop]
                times = None if math.isnan(rows[0, 0]) else rows[:, 0]
                own = None if ids is None else ids[start:stop]
                model.learn(rows[:, 2:], times, rows[:, 1], own, texts=texts)
                if stop == published:
                    model.clear_changes()
        return model


@by_identity
def _blank(settings: Settings) -> bytes:
    return EventModel(settings.model, settings.input.clustered).to_bytes()
