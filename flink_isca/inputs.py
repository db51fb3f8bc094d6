"""Look at an input before reading it: settle its fields, and catch a wrong name early."""

import collections
import difflib
import logging
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from flink_isca.decode.columns import Columns
from flink_isca.decode.date_parser import DateParser
from flink_isca.decode.decoder import Decoder
from flink_isca.decode.feature_choice import FeatureChoice, choose_features, likely_missing_codes
from flink_isca.decode.kinds import changed, settle_kinds, with_kinds
from flink_isca.decode.origin import Decoded
from flink_isca.decode.records import RecordReader
from flink_isca.decode.rejected import Rejected
from flink_isca.decode.settings import KAFKA_KEY, MAX_FEATURES, InputSettings
from flink_isca.decode.variants import Variants
from flink_isca.errors import InputError, SettingsError
from flink_isca.fields import Field
from flink_isca.files.ahead import read_ahead
from flink_isca.files.reader import FileInput
from flink_isca.settings import Settings

if TYPE_CHECKING:
    from flink_isca.kafka.reader import TopicReader

log = logging.getLogger(__name__)

NEARLY_ALL = 0.9
_LAST_RECORDS = 20  # of each partition
_NEEDS_SETTING = re.compile(r"input\.(registry|schema)")


def settle_file(
    file: FileInput,
    settings: Settings,
    also: Sequence[str] = (),
    known: Sequence[Field] = (),
    numbers_only: bool = False,
) -> Settings:
    """The settings with their features and every field's kind filled in.

    The fields in `also` have some other role. The kinds in `known` win over the first records.
    """
    if settings.input.key == KAFKA_KEY:
        raise SettingsError(f"A file has no {KAFKA_KEY}. Name a field with --key.")
    also = [*also, *filter(None, [settings.file.time_of_day])]
    declared = [field.name for field in settings.input.declared if not settings.input.features]
    wanted = [*_fields(settings, also), *declared, *settings.input.absent_as_zero]
    sample = _without_missing_code(file, settings, wanted)
    roles = settings.input
    if not roles.features:
        choice = _choose(sample, settings, also, numbers_only)
        _report(choice, sample)
        roles = changed(roles, features=tuple(field.name for field in choice.taken))
        known = [*known, *choice.taken]
    roles = settle_kinds(roles, sample, known)
    if numbers_only:
        roles = changed(roles, categories=())
    numbers = [field.name for field in roles.clustered if field.kind == "number"]
    for code in likely_missing_codes(sample, numbers) if settings.file.missing == "auto" else ():
        log.warning("If %g means that a value is missing, add --set file.missing=%g", code, code)
    return replace(settings, input=roles)


def settle_topic(
    reader: "TopicReader", settings: Settings, also: Sequence[str] = (), known: Sequence[Field] = ()
) -> Settings:
    """As `settle_file`. The features must be named, since the first records change with time."""
    from flink_isca.kafka.records import sample_of  # a file's reader should not wait for Kafka

    sample, _ = sample_of(reader, settings.input)
    _check_format(reader, settings.input, sample)
    if not settings.input.features:
        choice = _choose(sample, settings, also)
        raise SettingsError(f"A topic needs --features. {_suggest(choice, sample)}")
    fields = _fields(settings, also)
    _check_names(sample, fields)
    sample, origin = sample_of(reader, settings.input, fields)
    roles = settle_kinds(settings.input, sample, known)
    kinds = {field.name for field in (*roles.declared, *known)}
    if not len(sample) and (
        unknown := [n for n in (*roles.features, *roles.describe) if n not in kinds]
    ):
        log.info(
            "The topic is empty, so these count as numbers: %s. Declare any other kind in "
            "input.categories, input.arrays or input.texts.",
            _listed(unknown, 40),
        )
    if roles.time:
        (dates := DateParser(roles, "input")).read(sample, fields.index(roles.time))
        roles = dates.settings
    tally = Tally()
    tally.add(Decoder(roles, settings.rules, also, settings.entity.field).decode(sample, origin))
    if tally.nearly_all_rejected:
        log.warning("Among the topic's first records: %s", tally)
    return replace(settings, input=roles)


def settle_candidate(
    source: "FileInput | TopicReader", live: Settings, candidate: Settings
) -> Settings:
    """Beside settled live settings, whose features it has unless it names others."""
    own = changed(candidate.input, features=candidate.input.features or live.input.features)
    known = (*live.input.clustered, *live.input.described)
    own = with_kinds(own, known)
    if own.time == live.input.time:
        unit = live.input.time_unit if own.time_unit == "auto" else own.time_unit
        day_first = live.input.day_first if own.day_first is None else own.day_first
        own = changed(own, time_unit=unit, day_first=day_first)
    if new := sorted({*own.features, *own.describe} - {field.name for field in known}):
        if isinstance(source, FileInput):
            sample = checked_sample(source, new)
        else:
            from flink_isca.kafka.records import sample_of

            sample, _ = sample_of(source, live.input, new)
        own = settle_kinds(own, sample, known)
    return replace(candidate, input=own)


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


def _fields(settings: Settings, also: Sequence[str]) -> tuple[str, ...]:
    """Those that have a role."""
    return Decoder(settings.input, settings.rules, also, settings.entity.field).fields


def _without_missing_code(file: FileInput, settings: Settings, wanted: Sequence[str]) -> Columns:
    """The sample, once a code such as -200 that stands out in several columns counts as missing."""
    sample = checked_sample(file, wanted)
    if settings.file.missing == "auto":
        codes = likely_missing_codes(sample, sample.fields)
        if certain := tuple(code for code, fields in codes.items() if fields > 1 and code <= -99):
            log.info(
                "%s stands out in several columns, so it is read as a missing value. To keep it, "
                "add --set file.missing=[]",
                ", ".join(f"{code:g}" for code in certain),
            )
            file.read_as_missing(certain)
            return file.sample(wanted)
    return sample


def _choose(
    sample: Columns, settings: Settings, also: Sequence[str], numbers_only: bool = False
) -> FeatureChoice:
    """Settings that give a value for each feature leave no room for fields that they lack."""
    model = settings.model
    centers = [anchor.center for anchor in model.anchors]
    bounds = [side for rule in settings.insight.rules for side in (rule.above, rule.below)]
    given = [model.scale, model.scale_half_life, *centers, *bounds]
    named = {name for table in given if isinstance(table, Mapping) for name in table}
    counts = [len(values) for values in given if isinstance(values, tuple | list)]
    if not any("=" in name for name in named):  # which is how a category's value is named
        counts += map(len, centers)
    numbers_only |= bool(counts) or model.scale == "cosine"
    choice = choose_features(sample, settings.input, _fields(settings, also), named, numbers_only)
    arrays = [field for field in choice.taken if field.kind == "array"]
    if counts and max(counts) <= len(choice.taken) - len(arrays):
        for field in arrays:
            choice.taken.remove(field)
            choice.passed_over[field.name] = (
                "is an array for which the model's settings lack values"
            )
    return choice


def _report(choice: FeatureChoice, sample: Columns) -> None:
    if choice.taken:
        log.info("Features: %s", ", ".join(map(_shown, choice.taken)))
    for name, why in choice.passed_over.items():
        log.info("Not a feature: %r %s.", name, why)
    if not choice.taken:
        raise InputError(f"Found no field to cluster on. {_describe(sample)}")
    if choice.passed_over:
        log.info("To choose for yourself, name the fields in --features.")
    if sum(field.length for field in choice.taken) > MAX_FEATURES:
        raise InputError(f"There are over {MAX_FEATURES:,} numbers. Choose with --features.")


def _shown(field: Field) -> str:
    notes = {"category": " (category)", "array": f" ({field.length:,} numbers)"}
    return _listed([field.name], 1) + notes.get(field.kind, "")


def _suggest(choice: FeatureChoice, sample: Columns) -> str:
    if not choice.taken:
        return _describe(sample)
    options = ["--features", ",".join(field.name for field in choice.taken)]
    if categories := [field.name for field in choice.taken if field.kind == "category"]:
        options += ["--set", f"input.categories={','.join(categories)}"]
    return f"Its first records suggest: {shlex.join(options)}"


def decode_file(file: FileInput, variants: Variants, tally: "Tally") -> Iterator[Decoded]:
    for decoded in read_ahead(variants.decode(*batch) for batch in file.batches(variants.fields)):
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


def _check_format(reader: "TopicReader", settings: InputSettings, first: Columns) -> None:
    """Refuse a topic whose first and last records all need another registry or schema."""
    from flink_isca.kafka.records import columns_of

    def reason_in(columns: Columns) -> str | None:
        if len(columns.unreadable) < len(columns):
            return None
        return next(
            (why for why in columns.unreadable.values() if _NEEDS_SETTING.search(why)), None
        )

    if reason := reason_in(first):
        starts, ends = reader.starts(), reader.ends()
        recent = {number: max(starts[number], ends[number] - _LAST_RECORDS) for number in ends}
        batch = reader.first(recent, ends, _LAST_RECORDS * len(ends))
        if not batch or reason_in(columns_of(reader, batch, (), RecordReader(settings))[0]):
            raise InputError(f"{reader.topic} cannot be read: {reason}.")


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
