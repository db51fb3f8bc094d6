"""Look at an input before reading it: settle its features, and catch a wrong field name early."""

import collections
import difflib
import logging
import shlex
from collections.abc import Iterator

import msgspec

from flink_isca.errors import InputError, SettingsError
from flink_isca.files.reader import FileInput
from flink_isca.kafka.reader import TopicReader
from flink_isca.settings import Settings
from flink_isca.stream.cells import Cells
from flink_isca.stream.decoder import Decoded, Decoder
from flink_isca.stream.inference import infer_features
from flink_isca.stream.rejected import Rejected
from flink_isca.stream.settings import KAFKA_KEY

log = logging.getLogger(__name__)

NEARLY_ALL = 0.9


def settle_file(file: FileInput, settings: Settings) -> Settings:
    """The settings with their features filled in."""
    if settings.input.key == KAFKA_KEY:
        raise SettingsError(f"A file has no {KAFKA_KEY}. Name a field with --key.")
    sample = file.sample()
    if not settings.input.features:
        features, passed_over = infer_features(sample, settings.input)
        if not features:
            raise InputError(f"Found no numeric field to cluster on. {_describe(sample)}")
        log.info("Features: %s", ", ".join(features))
        for name, why in passed_over.items():
            log.info("Not a feature: %s %s. Name it in --features to use it.", name, why)
        chosen = msgspec.structs.replace(settings.input, features=tuple(features))
        settings = msgspec.structs.replace(settings, input=chosen)
    _check_names(sample, settings)
    return settings


def check_topic(reader: TopicReader, settings: Settings) -> None:
    sample, _ = reader.sample()
    if not settings.input.features:
        features, _ = infer_features(sample, settings.input)
        hint = f"Its first records suggest: --features {shlex.quote(','.join(features))}"
        raise SettingsError(f"A topic needs --features. {hint if features else _describe(sample)}")
    _check_names(sample, settings)
    decoder = Decoder(settings.input, settings.rules)
    decoded = decoder.decode(*reader.sample(decoder.fields))
    tally = Tally()
    tally.add(decoded)
    if tally.nearly_all_rejected:
        log.warning("Among the topic's first records: %s", tally)


def decode_file(file: FileInput, settings: Settings, tally: "Tally") -> Iterator[Decoded]:
    decoder = Decoder(settings.input, settings.rules)
    for cells, origin in file.batches(decoder.fields):
        decoded = decoder.decode(cells, origin)
        tally.add(decoded)
        yield decoded


class Tally:
    """How many records were accepted and rejected, and the commonest reason."""

    def __init__(self) -> None:
        self.accepted = 0
        self.causes: collections.Counter[str] = collections.Counter()
        self._examples: dict[str, Rejected] = {}

    def add(self, decoded: Decoded) -> None:
        self.accepted += len(decoded.events)
        for record in decoded.rejected:
            self.causes[record.cause] += 1
            self._examples.setdefault(record.cause, record)

    @property
    def nearly_all_rejected(self) -> bool:
        faulty = self.causes.total() - self.causes["excluded"]
        return faulty > NEARLY_ALL * (faulty + self.accepted)

    def __str__(self) -> str:
        text = f"{self.accepted:,} accepted, {self.causes.total():,} rejected."
        if self.nearly_all_rejected:
            text = f"NEARLY EVERY RECORD IS REJECTED. {text}"
        for cause, count in self.causes.most_common(1):
            example = self._examples.get(cause)
            text += f" The commonest cause ({count:,}) is {cause!r}"
            text += f", as in: {example.reason}." if example else "."
        return text


def _check_names(sample: Cells, settings: Settings) -> None:
    """A field may be absent from a sample and come later, so only a likely slip is refused."""
    if not sample.fields:
        return
    for name in Decoder(settings.input, settings.rules).fields:
        if any(name == field or name.startswith(f"{field}.") for field in sample.fields):
            continue
        log.warning("None of the first records has the field %r. %s", name, _describe(sample, name))


def _describe(sample: Cells, wanted: str = "") -> str:
    if not len(sample):
        return "There are no records yet."
    if not sample.fields:
        return f"In the first record, {next(iter(sample.unreadable.values()), 'no field is set')}."
    if guess := difflib.get_close_matches(wanted, sample.fields, n=1):
        return f"Did you mean {guess[0]!r}?"
    return f"The fields are: {', '.join(sample.fields[:40])}."
