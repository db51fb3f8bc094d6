"""All that a key keeps, and its stored format."""

from typing import Any

import lz4.block
import msgspec

from flink_isca.insight import migrations
from flink_isca.insight.describer import Describer
from flink_isca.insight.observer import Observer
from flink_isca.model.event_model import EventModel
from flink_isca.order.silence import KeyClock
from flink_isca.publish.first_events import FirstEvents
from flink_isca.publish.trigger import Trigger
from flink_isca.settings import Settings
from flink_isca.stored import Format, named


class Shadow(msgspec.Struct, omit_defaults=True):
    """A candidate's own key state. Its `seq` outlasts it, so that the next one's goes on rising."""

    seq: int = 0
    digest: bytes | None = b""  # of the settings that it changes; None if they are not known
    warm_at: int = 0  # the events from which it is no longer warming up
    state: bytes = b""


class KeyState(msgspec.Struct, omit_defaults=True):
    """What there is beside the model."""

    seq: int = 0
    clock: KeyClock = msgspec.field(default_factory=KeyClock)
    trigger: Trigger = msgspec.field(default_factory=Trigger)
    observer: Observer = msgspec.field(default_factory=Observer)
    describer: Describer = msgspec.field(default_factory=Describer)
    shadow: Shadow = msgspec.field(default_factory=Shadow)
    first: FirstEvents | None = None  # while they are all that the model has been given


class _StoredKey(msgspec.Struct):
    model: memoryview  # empty if the key has `first` events in its place
    # A `KeyState`, compressed: it holds many small numbers, and the last message's centres twice.
    # A tiny model holds those centres too, so the start of its bytes is the dictionary.
    rest: memoryview


# The dictionary for a key with no model, whose bytes would be mostly names. It is part of the
# stored format, and must stay as it is when a field comes or goes.
_USUAL = (
    b"\xa3seq\x01\xa5clock\x82\xa8position\xcf\xa5heard\xcf"
    b"\xa7trigger\x80\xa8observer\x83\xa7reviews\x84\xa9landmarks\x80\xa7lineage\x80"
    b"\xa5drift\x82\xa8clusters\x80\xa8segments\x80\xa4told\x80\xa7traffic"
    b"\xa7trigger\x86\xa6events\x03\xa4time\xcb\xa8clusters\x03\xa6shares\xc4\xa7centers\xc4"
    b"\xa9was_final\xc3\xa4told\x82\xa3ids\x91\x00\xa7next_id\x01\xa7traffic\x80"
    b"\xa6alerts\x82\xa3log\x80\xaanew_groups\x80\xa9describer\x80\xa6shadow\x80"
    b'\xa5first\x82\xa5blank\xc4\x84\xabdescription\xc4{"settings":{},"features":["'
    b'"]}\xa7numbers\x80\xa6packed\xc4\n\x90\0\0\0\0\0\0\0\0\0\xabfull_length\t\xa5table\xc4'
)
_SMALL_MODEL = 16 << 10  # bytes


def _compress(rest: Any, model: bytes | memoryview) -> bytes:
    # Beside a model's bytes, the few more that haste leaves do not count.
    data, haste = msgspec.msgpack.encode(rest), 4 if len(model) > _SMALL_MODEL else 1
    return lz4.block.compress(data, "fast", acceleration=haste, dict=model[:2048] or _USUAL)


def _decompress(rest: bytes | memoryview, model: bytes | memoryview) -> bytes:
    return lz4.block.decompress(rest, dict=model[:2048] or _USUAL)


def _from_version_1(stored: list[bytes]) -> dict[str, bytes]:
    rest, model = stored
    old = named(
        msgspec.msgpack.decode(_decompress(rest, model)),
        "seq late position heard clock trigger observer shadow",
    )
    trigger = "events time newcomers debt clusters shares centers check_at_events check_at_time"
    state = {
        "seq": old["seq"],
        "clock": {name: old[name] for name in ("late", "position", "heard")},
        "trigger": named(old["trigger"], trigger),
        "observer": migrations.from_version_1(old["observer"]),
        # Its digest was of all settings, which no later release can work out again.
        "shadow": old["shadow"] | {"digest": None} if "state" in old["shadow"] else old["shadow"],
    }
    return {"model": model, "rest": _compress(state, model)}


_FORMAT = Format("key state", _StoredKey, _from_version_1)
_decode_rest = msgspec.msgpack.Decoder(KeyState).decode


def encode(state: KeyState, model: EventModel) -> bytes:
    data = b"" if state.first else model.to_bytes()
    return _FORMAT.encode(_StoredKey(memoryview(data), memoryview(_compress(state, data))))


def decode(data: bytes, settings: Settings) -> tuple[KeyState, EventModel]:
    """To go on under `settings`, which need not be those that the bytes were written under."""
    stored = _FORMAT.decode(data)
    state, own = _decode_rest(_decompress(stored.rest, stored.model)), stored.model
    if state.first:
        model = state.first.learned(settings, state.trigger.events)
        if state.first.are_under(settings):
            return state, model
        state.first, own = None, memoryview(model.to_bytes())
    return state, EventModel.from_bytes(own, settings.model, fields=settings.input.clustered)
