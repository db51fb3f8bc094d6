"""`run`: see a job through, on a topic or on files."""

import contextlib
import dataclasses
import logging
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from flink_isca import inputs
from flink_isca.consumer import Consumer
from flink_isca.decode.rejected import Rejected
from flink_isca.errors import InputError, SettingsError, SetupError
from flink_isca.fading import newest_remains, report_fading
from flink_isca.fields import Field
from flink_isca.files.reader import FileInput
from flink_isca.flink import file_jobs, submitted
from flink_isca.flink.checkpoints import StateFolder
from flink_isca.flink.destination import lines_from_now
from flink_isca.flink.job import TopicSource
from flink_isca.flink.launch import Launch, LaunchOptions, digest
from flink_isca.flink.spool import write_spool
from flink_isca.kafka.client import BrokerOutageError
from flink_isca.kafka.progress import catching_up
from flink_isca.kafka.reader import TopicReader, open_topic
from flink_isca.kafka.topic import Topic
from flink_isca.model.summary import Head, Summary
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import OUTPUTS, read_update
from flink_isca.published import published_fields
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

# An application that fails to start in a last-state upgrade needs a person to bring it back.
_OUTAGE_SECONDS = 600.0
_SEE_REJECTED = "See `flink-isca consume OUT --rejected`."


class _Reason(Head):
    reason: str


def run_topic(
    topic: Topic, start: str, bounded: bool, options: LaunchOptions, settings: Settings
) -> None:
    waits = not bounded and submitted.is_application()
    deadline = time.monotonic() + _OUTAGE_SECONDS
    while True:
        try:
            return _run_topic(topic, start, bounded, options, settings)
        except BrokerOutageError as error:
            if not waits or time.monotonic() > deadline:
                raise
            log.warning("%s Trying again.", error)
            time.sleep(1)


def _run_topic(
    topic: Topic, start: str, bounded: bool, options: LaunchOptions, settings: Settings
) -> None:
    output = options.output
    if isinstance(output, Topic) and topic in map(output.beside, OUTPUTS):
        raise SettingsError(f"{topic} is both the input and an output. Choose another --output.")
    with open_topic(topic, settings.kafka) as reader:
        settings = inputs.settle_topic(reader, settings, known=_known_fields(options, settings))
        options = _with_settled_candidate(options, reader, settings)
        group = settings.kafka.group or _group_of(output)
        source = TopicSource(topic, reader.offsets_at(start), group)
    launch = Launch(options, settings)
    with launch.held(), contextlib.ExitStack() as stack:
        launch.check_continuity(launch.state)
        if not bounded:
            monitor = launch.submit(source, launch.state)
            if launch.embedded:
                monitor.until(None)
            return
        check_outcome = _outcome_from_now(launch, topic)
        caught_up = stack.enter_context(catching_up(topic, group, settings.kafka))
        if launch.submit(source, launch.state).until(caught_up):
            check_outcome()


def run_files(path: Path, options: LaunchOptions, settings: Settings) -> None:
    file = FileInput(path, settings.file, settings.input)
    launch = _launch_on(file, options, settings)
    if (state := launch.state.local) is None:
        raise SettingsError("With files as input, --checkpoints must be a path, not a URI.")
    own = file_jobs.folder_of(state, file.stamp, _variants(launch.settings, launch.options))
    if not own.exists() and any(state.glob("files-*")) and launch.has_summaries():
        # A job of release 0.1.0 keeps the features that it chose, which its summaries tell.
        then = _with_published_features(options, settings)
        if released := file_jobs.released_folder_of(state, file.stamp, _variants(then, options)):
            own, launch = released, _launch_on(file, options, then)
            features = ", ".join(then.input.features)
            log.info("An earlier release began this job, which keeps its features: %s", features)
    spool, finished = own / "spool.jsonl", own / "finished"
    if finished.exists() and launch.has_summaries():
        log.info("%s already has the summaries of %s.", options.output, file)
        return
    with launch.held():
        if not launch.has_summaries():
            # Whatever earlier jobs published has gone, so they start again from their files.
            for marker in state.glob("files-*/finished"):
                shutil.rmtree(marker.parent)
            if StateFolder(own).paths():
                shutil.rmtree(own)
        launch.check_continuity(StateFolder(own))
        own.mkdir(exist_ok=True)
        tally = inputs.Tally()
        if not spool.exists():
            write_spool(
                inputs.decode_file(file, launch.operator.variants, tally), launch.settings, spool
            )
            log.info("%s", tally)
        if not launch.submit(spool, StateFolder(own)).until(None):
            return
        if tally.causes and not tally.accepted:
            shutil.rmtree(own)
            raise InputError(f"No record of {file} was accepted. {_SEE_REJECTED}")
        finished.touch()
        spool.unlink()
        _check_summaries(launch, file)
        if settings.input.time:
            lines = Consumer(options.output, settings.kafka).lines("summaries")
            report_fading(newest_remains(lines), launch.settings, tally.weight)


def _launch_on(file: FileInput, options: LaunchOptions, given: Settings) -> Launch:
    settings = inputs.settle_file(file, given)
    return Launch(_with_settled_candidate(options, file, settings), settings)


def _with_settled_candidate(
    options: LaunchOptions, source: FileInput | TopicReader, live: Settings
) -> LaunchOptions:
    candidate = options.candidate and inputs.settle_candidate(source, live, options.candidate)
    return dataclasses.replace(options, candidate=candidate)


def _known_fields(options: LaunchOptions, settings: Settings) -> list[Field]:
    """The kinds that an earlier run settled, since the topic's first records may be others now."""
    with contextlib.suppress(InputError):  # an output with other messages is refused later
        return [] if options.force else published_fields(options.output, settings.kafka)
    return []


def _with_published_features(options: LaunchOptions, given: Settings) -> Settings:
    if given.input.features:
        return given
    newest = Consumer(options.output, given.kafka).news()
    features = next((tuple(own.features) for own in newest if isinstance(own, Summary)), ())
    return replace(given, input=replace(given.input, features=features))


def _variants(live: Settings, options: LaunchOptions) -> list[Settings]:
    candidate = options.candidate and KeyOperator(live, options.candidate).candidate
    return [live, candidate] if candidate else [live]


def _outcome_from_now(launch: Launch, topic: Topic) -> Callable[[], None]:
    """Returns the check that a bounded run came to something. Its metrics end with it."""
    summaries = lines_from_now(launch.output, launch.settings.kafka, "summaries")
    rejected = lines_from_now(launch.output, launch.settings.kafka, "rejected")

    def check() -> None:
        updates = (read_update(line, _Reason) for line in summaries())
        reasons = (update.reason for update in updates if isinstance(update, _Reason))
        if any(reason not in ("expired", "resumed") for reason in reasons):
            return
        records = map(Rejected.from_json, rejected())
        if fault := next((record for record in records if record.cause != "excluded"), None):
            raise InputError(
                f"No record of {topic} was accepted. In {fault.where}: {fault.reason}. "
                + _SEE_REJECTED
            )
        _check_summaries(launch, topic)

    return check


def _check_summaries(launch: Launch, source: Topic | FileInput) -> None:
    if not launch.has_summaries():
        raise SetupError(
            f"The job has ended, and {launch.output} has no summaries. Either {source} gave it no "
            "event to learn, or the output was removed while it ran."
        )


def _group_of(output: Topic | Path) -> str:
    """Two folders may have one name, and a bounded job would go by the other's offsets."""
    path = f"-{digest(str(output.resolve()))}" if isinstance(output, Path) else ""
    return f"flink-isca.{output.name}{path}"
