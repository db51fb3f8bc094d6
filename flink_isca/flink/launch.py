"""`run`: check all that can be checked, find the state to resume, and see the job through."""

import contextlib
import hashlib
import logging
import math
import shutil
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import msgspec
import platformdirs
from py4j.protocol import Py4JError
from pyflink.util.exceptions import JavaException

from flink_isca import inputs
from flink_isca.consumer import Consumer
from flink_isca.declare import plain
from flink_isca.errors import SettingsError, SetupError
from flink_isca.files.folder import parts
from flink_isca.files.reader import FileInput
from flink_isca.flink import submitted, transactions
from flink_isca.flink.checkpoints import StateFolder
from flink_isca.flink.embedded import embedded_flink
from flink_isca.flink.job import TopicSource, submit
from flink_isca.flink.options import job_options
from flink_isca.flink.spool import write_spool
from flink_isca.flink.watch import FlinkLog, Watch, explain
from flink_isca.java.jars import jars
from flink_isca.java.process import find_java
from flink_isca.kafka import outputs
from flink_isca.kafka.lease import lease_output
from flink_isca.kafka.progress import catching_up
from flink_isca.kafka.reader import open_topic
from flink_isca.kafka.topic import Topic
from flink_isca.offline import report_fading
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.publish.messages import OUTPUTS
from flink_isca.publish.warm_up import warm_up
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_RESUME_FROM = "execution.state-recovery.path"
_CLOCK_SKEW = 60.0  # seconds between the machines that write checkpoints and output


@dataclass(frozen=True)
class Request:
    output: Topic | Path
    checkpoints: str | None = None
    savepoint: str | None = None
    candidate: Settings | None = None
    force: bool = False  # start although the output has summaries that the state knows nothing of


def run_topic(
    topic: Topic, start: str, bounded: bool, request: Request, settings: Settings
) -> None:
    output = request.output
    if isinstance(output, Topic) and topic in map(output.beside, OUTPUTS):
        raise SettingsError(f"{topic} is both the input and an output. Choose another --output.")
    with open_topic(topic, settings.kafka) as reader:
        inputs.check_topic(reader, settings)
        group = settings.kafka.group or _group_of(output)
        source = TopicSource(topic, reader.offsets_at(start), group)
    launch = _Launch(request, settings)
    with launch.flink(), contextlib.ExitStack() as stack:
        launch.resume_from(launch.state)
        caught_up = None
        if bounded:
            caught_up = stack.enter_context(catching_up(topic, group, settings.kafka))
        watch = launch.submit(source)
        if bounded or launch.embedded:
            watch.until(caught_up)


def run_files(path: Path, request: Request, settings: Settings) -> None:
    file = FileInput(path, settings.file, settings.input)
    settings = inputs.settle_file(file, settings)
    launch = _Launch(request, settings)
    if launch.state.local is None:
        raise SettingsError("With files as input, --checkpoints must be a path, not a URI.")
    # The same files under the same settings are the same job, and anything else is a new one.
    meaning = [
        plain(side) | dict.fromkeys(("job", "flink", "kafka"))
        for side in filter(None, [settings, launch.operator.candidate])
    ]
    own = launch.state.local / f"files-{_digest(file.stamp, meaning)}"
    spool, finished = own / "spool.jsonl", own / "finished"
    if finished.exists() and launch.has_output(since=0):
        log.info("%s already has the summaries of %s.", request.output, file)
        return
    # Here Java handles no single event, so its optimising compiler would only cost time.
    with launch.flink("-XX:TieredStopAtLevel=1"):
        if finished.exists():
            shutil.rmtree(own)
        own.mkdir(exist_ok=True)
        launch.resume_from(StateFolder(own))
        tally = inputs.Tally()
        if not spool.exists():
            write_spool(inputs.decode_file(file, launch.operator.variants, tally), spool)
            log.info("%s", tally)
        if launch.submit(spool).until(None):
            finished.touch()
            spool.unlink()
            if settings.input.time:
                output = request.output if isinstance(request.output, Path) else str(request.output)
                newest = Consumer(output, settings.kafka).latest()
                report_fading(newest.values(), settings, tally.weight)


class _Launch:
    def __init__(self, request: Request, settings: Settings) -> None:
        self.request, self.settings, self.embedded = request, settings, not submitted.is_submitted()
        if self.embedded:
            find_java()
        self.operator = KeyOperator(settings, request.candidate)
        self.state = self._prepare_output()
        self._options: dict[str, str] = {}
        self._flink_log: FlinkLog | None = None
        self._ended_until = math.inf  # jobs started on the state folder by then no longer run

    @contextlib.contextmanager
    def flink(self, *jvm_options: str) -> Iterator[None]:
        """Holds the state folder, and a JVM to talk to."""
        with self.state.locked(), contextlib.ExitStack() as stack:
            if self.embedded:
                if self.state.local is None:
                    raise SettingsError("An embedded job needs --checkpoints to be a path.")
                warm_up()  # or each worker would compile the kernels for itself
                path = self.state.local / "flink.log"
                flink = embedded_flink(path, self.settings.flink, jvm_options)
                self._options, self._flink_log = stack.enter_context(flink), FlinkLog(path)
            try:
                yield
            except (Py4JError, JavaException) as error:
                hint = f" See {self._flink_log.path}." if self._flink_log else ""
                raise SetupError(f"Flink failed: {explain(str(error))}{hint}") from None

    def resume_from(self, state: StateFolder) -> None:
        self.state = state
        self._options |= job_options(self.settings, state.uri)
        state.take_over(self.embedded, self.settings.job.checkpoint_interval)
        named = self.request.savepoint or self.settings.flink.get(_RESUME_FROM)
        if named := named or (None if self.embedded else submitted.option(_RESUME_FROM)):
            self._options[_RESUME_FROM] = named if ":/" in named else StateFolder(named).uri
            return
        newest = state.newest()
        if not self.embedded:  # a job there shows in the folder only from its first checkpoint
            self._ended_until = newest.written if newest else 0
        if not self.request.force and self.has_output(
            newest.written + _CLOCK_SKEW if newest else 0
        ):
            raise SetupError(
                f"{self.request.output} already has summaries, and {state.uri} has no state that "
                "continues them, so `seq` and cluster ids would repeat. Point --checkpoints or "
                "--savepoint at the state, choose a new output, or pass --force."
            )
        if newest:
            log.info("Resuming from %s", newest.path)
            # Flink may then delete it, once it has a newer one.
            self._options |= {
                _RESUME_FROM: newest.path,
                "execution.state-recovery.claim-mode": "CLAIM",
            }

    def has_output(self, since: float) -> bool:
        output = self.request.output
        if isinstance(output, Path):
            return any(part.stat().st_mtime >= since for part in parts(output, "summaries"))
        with open_topic(output, self.settings.kafka) as reader:
            starts = reader.offsets_at(datetime.fromtimestamp(since, UTC).isoformat())
            return bool(reader.first(starts, reader.ends()))

    def submit(self, source: TopicSource | Path) -> Watch:
        output, options = self.request.output, self._options | self.settings.flink
        uses_kafka = isinstance(source, TopicSource) or isinstance(output, Topic)
        connector = jars("connector") if uses_kafka and not submitted.has_connector() else []
        if isinstance(output, Topic):
            self._claim(output)
            if snapshot := options.get(_RESUME_FROM):
                options[_RESUME_FROM] = transactions.resumable(
                    snapshot, output, self.settings.kafka
                )
        job = submit(source, output, self.settings, self.operator, options, connector)
        rest = f"{options['rest.address']}:{options['rest.bind-port']}" if self.embedded else None
        log.info("Running job %s%s", job.get_job_id(), f" at http://{rest}" if rest else "")
        return Watch(job, self.state.stopped, rest, self._flink_log)

    def _claim(self, output: Topic) -> None:
        state = self.state.uri + (f" on {socket.gethostname()}" if self.embedded else "")
        kafka, interval = self.settings.kafka, float(self.settings.job.checkpoint_interval)
        lease_output(output, self.operator.outputs, kafka, state, interval, self._ended_until)

    def _prepare_output(self) -> StateFolder:
        """Each output has a state folder of its own, so that no job can take another's state."""
        output, parent = self.request.output, self.request.checkpoints
        if isinstance(output, Topic):
            transactions.check_interval(self.settings)
            # The topic's id, so that one made anew does not resume the old one's state.
            identity = outputs.prepare(output, self.operator.outputs, self.settings.kafka)
        else:
            output.mkdir(parents=True, exist_ok=True)
            if parent is None:
                return StateFolder(output / ".checkpoints")
            identity = str(output.resolve())
        if parent is None and self.embedded:
            parent = str(platformdirs.user_state_path("flink-isca"))
        if not (parent := parent or submitted.option("execution.checkpointing.dir")):
            raise SettingsError("On a cluster, give --checkpoints a folder that all nodes reach.")
        return StateFolder(f"{parent.rstrip('/')}/{output.name}-{_digest(identity)}")


def _group_of(output: Topic | Path) -> str:
    """Two folders may have one name, and a bounded job would go by the other's offsets."""
    path = f"-{_digest(str(output.resolve()))}" if isinstance(output, Path) else ""
    return f"flink-isca.{output.name}{path}"


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]
