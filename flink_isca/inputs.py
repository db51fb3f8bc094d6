"""Look at an input before reading it: settle its features, and catch a wrong field name early."""

import collections
import difflib
import logging
import shlex
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from flink_isca.decode.columns import Columns
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.inference import infer_features, likely_missing_code
from flink_isca.decode.origin import Decoded
from flink_isca.decode.rejected import Rejected
from flink_isca.decode.settings import KAFKA_KEY, MAX_FEATURES
from flink_isca.decode.variants import Variants
from flink_isca.errors import InputError, SettingsError
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.settings import Settings

if TYPE_CHECKING:
    from flink_isca.kafka.reader import TopicReader

log = logging.getLogger(__name__)

NEARLY_ALL = 0.9


def settle_file(file: FileInput, settings: Settings, also: Sequence[str] = ()) -> Settings:
    """The settings with their features filled in. The fields in `also` have some other role."""
    if settings.input.key == KAFKA_KEY:
        raise SettingsError(f"A file has no {KAFKA_KEY}. Name a field with --key.")
    also = [*also, *filter(None, [settings.file.time_of_day, settings.entity.field])]
    sample = checked_sample(file, Decoder(settings.input, settings.rules, also).fields)
    if not settings.input.features:
        chosen = msgspec.structs.replace(settings.input, features=_choose(sample, settings, also))
        settings = msgspec.structs.replace(settings, input=chosen)
    if (code := likely_missing_code(sample, settings.input.features)) is not None:
        log.warning("If %g means that a value is missing, add --set file.missing=%g", code, code)
    return settings


def checked_sample(file: FileInput, fields: Sequence[str]) -> Columns:
    """The first records of a file that has all these fields."""
    sample = file.sample(fields)
    if not len(sample):
        raise InputError(f"{file} has no records.")
    if not sample.fields:
        raise InputError(f"{file} has no fields. {_describe(sample)}")
    for name in _unseen(fields, sample):
        if file.lacks(name):
            raise InputError(f"{file} has no field {name!r}. {_describe(sample, name)}")
    return sample


def _choose(sample: Columns, settings: Settings, also: Sequence[str]) -> tuple[str, ...]:
    features, passed_over = infer_features(sample, settings.input, also)
    if features:
        log.info("Features: %s", _listed(features, len(features)))
    for name, why in passed_over.items():
        log.info("Not a feature: %r %s. Name it in --features to use it.", name, why)
    if not features:
        raise InputError(f"Found no numeric field to cluster on. {_describe(sample)}")
    if len(features) > MAX_FEATURES:
        raise InputError(f"There are over {MAX_FEATURES:,} numeric fields. Choose with --features.")
    return tuple(features)


def check_topic(reader: "TopicReader", settings: Settings, also: Sequence[str] = ()) -> None:
    from flink_isca.kafka.records import sample_of  # a file's reader should not wait for Kafka

    also = [*also, *filter(None, [settings.entity.field])]
    sample, _ = sample_of(reader)
    if not settings.input.features:
        features, _ = infer_features(sample, settings.input, also)
        hint = f"Its first records suggest: --features {shlex.quote(','.join(features))}"
        raise SettingsError(f"A topic needs --features. {hint if features else _describe(sample)}")
    decoder = Decoder(settings.input, settings.rules, also, settings.entity.field)
    _check_names(sample, decoder.fields)
    decoded = decoder.decode(*sample_of(reader, decoder.fields))
    tally = Tally()
    tally.add(decoded)
    if tally.nearly_all_rejected:
        log.warning("Among the topic's first records: %s", tally)


def decode_file(file: FileInput, sides: Variants, tally: "Tally") -> Iterator[Decoded]:
    for decoded in read_ahead(sides.decode(*batch) for batch in file.batches(sides.fields)):
        tally.add(decoded)
        yield decoded


class Tally:
    """How many records were accepted and rejected, and the commonest reason."""

    def __init__(self) -> None:
        self.accepted, self.weight = 0, 0.0
        self.causes: collections.Counter[str] = collections.Counter()
        self._examples: dict[str, Rejected] = {}

    def add(self, decoded: Decoded) -> None:
        weights = decoded.events.weights  # NaN where only a candidate accepts the record
        self.accepted += int(np.count_nonzero(~np.isnan(weights)))
        self.weight += float(np.nansum(weights))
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
            text += f", as in {example.where}: {example.reason}." if example else "."
        return text


def _check_names(sample: Columns, names: Sequence[str]) -> None:
    """A field may be absent from a sample and come later, so this only warns."""
    for name in _unseen(names, sample) if sample.fields else ():
        log.warning("None of the first records has the field %r. %s", name, _describe(sample, name))


def _unseen(names: Sequence[str], sample: Columns) -> list[str]:
    seen = set(sample.fields)
    return [name for name in names if not seen & {name, name.rpartition(".")[0] or name}]


def _describe(sample: Columns, wanted: str = "") -> str:
    if not len(sample):
        return "There are no records yet."
    if not sample.fields:
        return f"In the first record, {next(iter(sample.unreadable.values()), 'no field is set')}."
    if guess := difflib.get_close_matches(wanted, sample.fields, n=1):
        return f"Did you mean {guess[0]!r}?"
    return f"The fields are: {_listed(sample.fields, 40)}."


def _listed(names: Sequence[str], most: int) -> str:
    return ", ".join(name if name.isprintable() else repr(name) for name in names[:most])
