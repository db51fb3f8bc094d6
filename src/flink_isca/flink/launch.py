"""`run`: check everything that can be checked, find the state to resume, and see the job through."""

import contextlib
import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs
from filelock import FileLock, Timeout
from py4j.protocol import Py4JError
from pyflink.datastream import StreamExecutionEnvironment
from pyflink.java_gateway import get_gateway
from pyflink.util.exceptions import JavaException
from pyflink.util.java_utils import get_j_env_configuration

from flink_isca import inputs
from flink_isca.consumer import Consumer
from flink_isca.declare import plain
from flink_isca.errors import SettingsError, SetupError
from flink_isca.files.reader import FileInput
from flink_isca.flink import checkpoints
from flink_isca.flink.embedded import embedded_flink, is_submitted
from flink_isca.flink.file_io import uri
from flink_isca.flink.job import TopicSource, submit
from flink_isca.flink.options import job_options
from flink_isca.flink.spool import write_spool
from flink_isca.flink.watch import Watch, explain
from flink_isca.java.jars import jars
from flink_isca.java.process import find_java
from flink_isca.kafka import outputs
from flink_isca.kafka.progress import catching_up
from flink_isca.kafka.reader import open_topic
from flink_isca.kafka.topic import Topic
from flink_isca.settings import Settings
from flink_isca.stream.keeper import Keeper
from flink_isca.stream.messages import OUTPUTS
from flink_isca.stream.warm_up import warm_up

log = logging.getLogger(__name__)

_RESUME_FROM = "execution.state-recovery.path"
_CONNECTOR = "org/apache/flink/streaming/connectors/kafka/table/KafkaDynamicTableFactory.class"


@dataclass(frozen=True)
class Request:
    output: Topic | Path
    checkpoints: str | None = None
    savepoint: str | None = None
    candidate: Settings | None = None
    force: bool = False  # start with no state although the output has summaries


def run_topic(
    topic: Topic, start: str, bounded: bool, request: Request, settings: Settings
) -> None:
    output = request.output
    if isinstance(output, Topic) and topic in map(output.beside, OUTPUTS):
        raise SettingsError(f"{topic} is both the input and an output. Choose another --output.")
    with open_topic(topic, settings.kafka) as reader:
        inputs.check_topic(reader, settings)
        group = settings.kafka.group or f"flink-isca.{output.name}"
        source = TopicSource(topic, reader.offsets_at(start), group)
    with _Launch.prepare(request, settings) as launch, contextlib.ExitStack() as stack:
        launch.find_state(launch.folder)
        caught_up = None
        if bounded:
            caught_up = stack.enter_context(catching_up(topic, group, settings.kafka))
        watch = launch.submit(source)
        if bounded or not launch.submitted:
            watch.until(caught_up)


def run_files(path: Path, request: Request, settings: Settings) -> None:
    file = FileInput(path, settings.file, settings.input)
    settings = inputs.settle_file(file, settings)
    with _Launch.prepare(request, settings) as launch:
        if launch.local is None:
            raise SettingsError("With files as input, --checkpoints must be a path, not a URI.")
        # The same files under the same settings are the same job, and anything else is a new one.
        meaning = [
            plain(side) | dict.fromkeys(("job", "flink", "kafka"))
            for side in filter(None, [settings, launch.keeper.candidate])
        ]
        own = launch.local / f"files-{_digest(file.stamp, meaning)}"
        spool, finished = own / "spool.jsonl", own / "finished"
        if finished.exists() and launch.has_output():
            log.info("%s already has the summaries of %s.", request.output, file)
            return
        launch.find_state(uri(own))
        if not spool.exists():
            own.mkdir(exist_ok=True)
            tally = inputs.Tally()
            write_spool(inputs.decode_file(file, launch.keeper.sides, tally), spool)
            log.info("%s", tally)
        if launch.submit(spool).until(None):
            finished.touch()
            spool.unlink()


class _Launch:
    def __init__(self, request: Request, settings: Settings) -> None:
        self.request, self.settings, self.submitted = request, settings, is_submitted()
        self.keeper = Keeper(settings, request.candidate)
        self.options: dict[str, str] = {}
        folder = self._default_folder(self._prepare_output())
        folder = (request.checkpoints or folder).removeprefix("file://")
        self.local = None if "://" in folder else Path(folder)
        self.folder = folder if self.local is None else uri(self.local)

    @classmethod
    @contextlib.contextmanager
    def prepare(cls, request: Request, settings: Settings) -> Iterator["_Launch"]:
        """Holds the checkpoint folder, and a JVM to talk to."""
        if not is_submitted():
            find_java()
        launch = cls(request, settings)
        with contextlib.ExitStack() as stack:
            if launch.local:
                stack.enter_context(_locked(launch.local))
            if not launch.submitted:
                if launch.local is None:
                    raise SettingsError("An embedded job needs --checkpoints to be a path.")
                flink = embedded_flink(launch.local / "flink.log", settings.flink)
                launch.options = stack.enter_context(flink)
                warm_up()  # or each worker would compile the kernels for itself
            try:
                yield launch
            except (Py4JError, JavaException) as error:
                raise SetupError(f"Flink failed: {explain(str(error))}") from None

    def has_output(self) -> bool:
        consumer = Consumer(self.request.output, self.settings.kafka)
        return next(consumer.lines("summaries")) is not None

    def find_state(self, folder: str) -> None:
        self.folder = folder
        self.options |= job_options(self.settings, folder)
        self.options["execution.checkpointing.savepoint-dir"] = f"{folder}/{checkpoints.SAVEPOINTS}"
        self._check_alone()
        named = self.request.savepoint or self.settings.flink.get(_RESUME_FROM)
        if named := named or self._cluster_option(_RESUME_FROM):
            self.options[_RESUME_FROM] = named if ":/" in named else uri(Path(named))
        elif snapshot := checkpoints.newest_snapshot(folder):
            self.options[_RESUME_FROM] = snapshot.path
            if snapshot.may_delete:
                self.options["execution.state-recovery.claim-mode"] = "CLAIM"
        elif not self.request.force and self.has_output():
            raise SetupError(
                f"{self.request.output} already has summaries, and {folder} has no state that "
                "continues them, so `seq` and cluster ids would start again. Point --checkpoints "
                "or --savepoint at the state, choose a new output, or pass --force."
            )
        if _RESUME_FROM in self.options:
            log.info("Resuming from %s", self.options[_RESUME_FROM])

    def submit(self, source: TopicSource | Path) -> Watch:
        output, options = self.request.output, self.options | self.settings.flink
        loader = get_gateway().jvm.Thread.currentThread().getContextClassLoader()
        uses_kafka = isinstance(source, TopicSource) or isinstance(output, Topic)
        connector = jars("connector") if uses_kafka and not loader.getResource(_CONNECTOR) else []
        job = submit(source, output, self.settings, self.keeper, options, connector)
        rest = None if self.submitted else f"{options['rest.address']}:{options['rest.bind-port']}"
        log.info("Running job %s%s", job.get_job_id(), f" at http://{rest}" if rest else "")
        return Watch(job, f"{self.folder}/{checkpoints.STOPPED}", rest)

    def _check_alone(self) -> None:
        """An embedded job holds the folder's lock for as long as it runs. Others must be watched."""
        marker = self.local and self.local / "embedded"
        if not (marker and marker.exists()):
            checkpoints.check_abandoned(self.folder, self.settings.job.checkpoint_interval)
        if marker:
            marker.unlink(missing_ok=True) if self.submitted else marker.touch()

    def _prepare_output(self) -> str:
        """Returns where the state of this output belongs, unless the user says otherwise."""
        output, settings = self.request.output, self.settings
        if isinstance(output, Path):
            output.mkdir(parents=True, exist_ok=True)
            return str(output / ".checkpoints")
        # By the topic's id, so that a topic made anew does not resume the old one's state.
        identity = outputs.prepare(output, self.keeper.outputs, settings.kafka)
        return f"{output.name}-{_digest(identity)}"

    def _default_folder(self, name: str) -> str:
        if isinstance(self.request.output, Path) or self.request.checkpoints:
            return name
        if not self.submitted:
            return str(platformdirs.user_state_path("flink-isca") / name)
        if shared := self._cluster_option("execution.checkpointing.dir"):
            return f"{shared.rstrip('/')}/{name}"
        raise SettingsError("On a cluster, give --checkpoints a folder that every node can reach.")

    def _cluster_option(self, name: str) -> str | None:
        if not self.submitted:
            return None
        environment = StreamExecutionEnvironment.get_execution_environment()
        configuration = get_j_env_configuration(environment._j_stream_execution_environment)
        return configuration.toMap().get(name)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / "lock").acquire(blocking=False)
    except Timeout:
        raise SetupError(f"Another job is running on {folder}. Stop it first.") from None
    with lock:
        yield


def _digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]
