"""`run`: see a job through, on a topic or on files."""

import contextlib
import logging
import shutil
from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from flink_isca import inputs
from flink_isca.consumer import Consumer
from flink_isca.decode.rejected import Rejected
from flink_isca.errors import InputError, SettingsError, SetupError
from flink_isca.files.reader import FileInput
from flink_isca.flink import file_jobs
from flink_isca.flink.checkpoints import StateFolder
from flink_isca.flink.destination import lines_from_now
from flink_isca.flink.job import TopicSource
from flink_isca.flink.launch import Launch, LaunchOptions, digest
from flink_isca.flink.spool import write_spool
from flink_isca.kafka.progress import catching_up
from flink_isca.kafka.reader import open_topic
from flink_isca.kafka.topic import Topic
from flink_isca.model.summary import Head
from flink_isca.offline import report_fading
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import OUTPUTS, read_update
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_SEE_REJECTED = "See `flink-isca consume OUT --rejected`."


class _Reason(Head):
    reason: str


def run_topic(
    topic: Topic, start: str, bounded: bool, options: LaunchOptions, settings: Settings
) -> None:
    output = options.output
    if isinstance(output, Topic) and topic in map(output.beside, OUTPUTS):
        raise SettingsError(f"{topic} is both the input and an output. Choose another --output.")
    with open_topic(topic, settings.kafka) as reader:
        inputs.check_topic(reader, settings)
        group = settings.kafka.group or _group_of(output)
        source = TopicSource(topic, reader.offsets_at(start), group)
    launch = Launch(options, settings)
    with launch.flink(), contextlib.ExitStack() as stack:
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
    launch = Launch(options, inputs.settle_file(file, settings))
    if (state := launch.state.local) is None:
        raise SettingsError("With files as input, --checkpoints must be a path, not a URI.")
    own = file_jobs.folder_of(state, file.stamp, _variants(launch.settings, launch))
    if not own.exists() and (released := _released_job(launch, state, file, settings)):
        own, launch = released
    spool, finished = own / "spool.jsonl", own / "finished"
    if finished.exists() and launch.has_summaries():
        log.info("%s already has the summaries of %s.", options.output, file)
        return
    # Here Java handles no single event, so its optimising compiler would only cost time.
    with launch.flink("-XX:TieredStopAtLevel=1"):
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
            write_spool(inputs.decode_file(file, launch.operator.variants, tally), spool)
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
            newest = Consumer(options.output, settings.kafka).latest()
            report_fading(newest.values(), launch.settings, tally.weight)


def _released_job(
    launch: Launch, state: Path, file: FileInput, given: Settings
) -> tuple[Path, Launch] | None:
    """A job of release 0.1.0 keeps the features that it chose. Its summaries tell them."""
    if not any(state.glob("files-*")) or not launch.has_summaries():
        return None
    published = (s.features for s in Consumer(launch.output, given.kafka).latest().values())
    features = given.input.features or tuple(next(published, ()))
    settings = replace(given, input=replace(given.input, features=features))
    if not (own := file_jobs.released_folder_of(state, file.stamp, _variants(settings, launch))):
        return None
    return own, Launch(launch.options, inputs.settle_file(file, settings))


def _variants(live: Settings, launch: Launch) -> list[Settings]:
    candidate = launch.options.candidate and KeyOperator(live, launch.options.candidate).candidate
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
