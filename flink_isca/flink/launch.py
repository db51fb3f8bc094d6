"""Start a job: make its output ready, find the state to resume, and hand it to Flink."""

import contextlib
import hashlib
import logging
import re
import socket
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec
import platformdirs
from py4j.protocol import Py4JError
from pyflink.util.exceptions import JavaException

from flink_isca.errors import SettingsError, SetupError
from flink_isca.files import folder
from flink_isca.files.disk import OWNER_ONLY, check_disks, writing_to
from flink_isca.flink import lease, submitted, transactions, worker_ports
from flink_isca.flink.checkpoints import Checkpoint, Metadata, StateFolder, is_stop
from flink_isca.flink.destination import has_summaries
from flink_isca.flink.embedded import EmbeddedFlink
from flink_isca.flink.failures import explain
from flink_isca.flink.job import TopicSource, submit
from flink_isca.flink.monitor import EmbeddedJob, JobMonitor, WorkerNews
from flink_isca.flink.options import job_options
from flink_isca.flink.shuffle import SPREAD_UID
from flink_isca.kafka import client, outputs
from flink_isca.kafka.lease import BrokerLeases, Lease
from flink_isca.kafka.topic import Topic
from flink_isca.publish.entity_warm_up import warm_up_entities
from flink_isca.publish.key_operator import KeyOperator
from flink_isca.settings import Settings

log = logging.getLogger(__name__)

_RESUME_FROM = "execution.state-recovery.path"
_RESUME_NAMES = (
    _RESUME_FROM,
    "execution.savepoint.path",
)  # the Kubernetes operator writes the old one
# That operator's stand-in for a path. Flink resumes the checkpoint that it noted for high
# availability, and fails on this if the note is gone.
_LAST_STATE = "KUBERNETES_OPERATOR_LAST_STATE"
_CLOCK_SKEW = 60.0  # seconds between the machines that write checkpoints and output


@dataclass(frozen=True)
class LaunchOptions:
    output: Topic | Path
    checkpoints: str | None = None
    savepoint: str | None = None
    candidate: Settings | None = None
    force: bool = False  # start although the output and the state do not belong together
    embedded: EmbeddedFlink | None = None  # unless a cluster has started this command


class Launch:
    def __init__(self, options: LaunchOptions, settings: Settings) -> None:
        self.options, self.settings, self.output = options, settings, options.output
        self.embedded = options.embedded
        self._recovered = submitted.is_recovered()
        self.operator = KeyOperator(settings, options.candidate)
        if isinstance(self.output, Topic):
            transactions.check_interval(settings)
            self._cluster_id, identity = outputs.prepare(
                self.output, self.operator.outputs, settings.kafka
            )
        else:
            self._cluster_id, identity = "none", str(self.output.resolve())
        self.state = self._state_folder(identity)
        places = self.state.local, self.output, Path(tempfile.gettempdir())
        self._folders = [place for place in places if isinstance(place, Path)]
        self._own_options: dict[str, str] = {}  # which the `[flink]` table does not override

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Holds the state folder, and explains any failure of Flink's."""
        with writing_to(self._folders), contextlib.ExitStack() as stack:
            self._create_folders()
            if self.state.local:
                stack.enter_context(lease.locked(self.state.local))
            if self.embedded:
                if self.state.local is None:
                    raise SettingsError("An embedded job needs --checkpoints to be a path.")
                self.embedded.log.keep_in(self.state.local / "flink.log", WorkerNews())
                if self.settings.entity.field:
                    warm_up_entities()  # or each worker would compile the kernels for itself
            else:
                scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
                chosen_jars = self.settings.flink.get("pipeline.jars")
                self._own_options = worker_ports.confining_options(scratch, chosen_jars)
            try:
                yield
            except (Py4JError, JavaException) as error:
                check_disks(self._folders, str(error))
                hint = f" See {self.embedded.log.path}." if self.embedded else ""
                raise SetupError(f"Flink failed: {explain(str(error))}{hint}") from None

    def has_summaries(self, since: float = 0) -> bool:
        return has_summaries(self.output, self.settings.kafka, since)

    def check_continuity(self, state: StateFolder) -> None:
        """Refuse where the output and `state` do not belong together."""
        if self.options.force or self._recovered or self._named_savepoint():
            return
        newest = state.newest()
        if self.has_summaries(newest.written + _CLOCK_SKEW if newest else 0):
            raise SetupError(
                f"{self.output} already has summaries, and {self.state.uri} has no state that "
                "continues them, so `seq` and cluster ids would repeat. Point --checkpoints or "
                "--savepoint at the state, choose a new output, or pass --force."
            )
        # Files, whose state is further down, can be read again. A topic may have lost its start.
        if not newest and state is self.state and (left := self._state_left_behind()):
            raise SetupError(
                f"{self.output} is a new topic, and an earlier one of that name left its state. To "
                f"go on from there and publish each key again, add --savepoint {left.path} once. "
                "To start afresh, pass --force."
            )

    def submit(self, source: TopicSource | Path, state: StateFolder) -> JobMonitor:
        """Go on from a savepoint that was named, or else from the newest one in `state`."""
        newest, named = state.newest(), self._named_savepoint()
        rollbacks = newest.rollbacks if newest else 0
        if self._recovered:
            return JobMonitor(submitted.rejoin(), f"{state.after(rollbacks)}/stopped", None, False)
        python = {"python.executable": self.embedded.python()} if self.embedded else {}
        self._acquire_lease(state, newest)
        path = named or (newest and newest.path)
        resumed = Metadata(path) if path and path != _LAST_STATE else None
        if newest and resumed and resumed.number < newest.number:
            log.warning("Going back behind %s. What was published since will repeat.", newest.path)
            rollbacks += 1
        checkpoints = state.after(rollbacks)
        options = dict(self.embedded.options if self.embedded else job_options(self.settings))
        options |= python | {"execution.checkpointing.dir": checkpoints}
        options |= self.settings.flink | self._own_options
        republishing = bool(path) and not self.has_summaries()
        if path == _LAST_STATE:
            log.info("Resuming from the last checkpoint that Flink knows of.")
            options[_RESUME_FROM] = _LAST_STATE
        elif resumed:
            log.info("Resuming from %s", resumed.path)
            options[_RESUME_FROM] = resumed.path
            # A savepoint is never claimed. Later checkpoints would share its files, and Flink would
            # then look for those in the checkpoint's own folder.
            if not named and is_stop(resumed.path):
                state.drop_stops_but(resumed.path)
            elif not named:  # Flink may then delete it, once it has a newer one
                options.setdefault("execution.state-recovery.claim-mode", "CLAIM")
            if isinstance(self.output, Topic):
                kafka = self.settings.kafka
                options[_RESUME_FROM] = transactions.resumable(resumed, self.output, kafka)
        if republishing:
            log.info("%s has no summaries, so each key's is published again.", self.output)
        self.state.write_note("kafka-cluster", self._cluster_id.encode())
        # A checkpoint tells how its lanes are keyed. For a last-state upgrade, a note does.
        spread = not path or self.state.read_note("lanes") == b"spread"
        spread = resumed.has(SPREAD_UID) if resumed else spread
        self.state.write_note("lanes", b"spread" * spread)

        uses_kafka = isinstance(source, TopicSource) or isinstance(self.output, Topic)
        missing = submitted.missing_jars() if uses_kafka else []
        job = submit(
            source,
            self.output,
            self.settings,
            self.operator,
            options,
            missing,
            republish_before=time.time() if republishing else 0,
            committed=bool(resumed and is_stop(resumed.path)),
            spread=spread,
            embedded=self.embedded,
        )
        embedded, at = None, ""
        if self.embedded:
            embedded = EmbeddedJob(self.embedded, self._folders, resumed.file if resumed else None)
            at = f" at http://{self.embedded.rest}"
        log.info("Running job %s%s", job.get_job_id(), at)
        return JobMonitor(job, f"{checkpoints}/stopped", embedded, republishing)

    def _named_savepoint(self) -> str | None:
        """The cluster's comes first, since an upgrade repeats the arguments of the first start."""
        by_cluster = [] if self.embedded else map(submitted.option, _RESUME_NAMES)
        by_user = self.options.savepoint, *map(self.settings.flink.get, _RESUME_NAMES)
        named = next(filter(None, [*by_cluster, *by_user]), None)
        if named is None or named == _LAST_STATE or ":/" in named:
            return named
        return StateFolder(named).uri

    def _state_left_behind(self) -> Checkpoint | None:
        if not isinstance(self.output, Topic) or self.state.read_note("kafka-cluster"):
            return None
        namesakes = self.state.beside(rf"{re.escape(self.output.name)}-[0-9a-f]{{12}}")
        here = b"", self._cluster_id.encode()
        found = (each.newest() for each in namesakes if each.read_note("kafka-cluster") in here)
        return max(filter(None, found), key=lambda each: each.written, default=None)

    def _acquire_lease(self, state: StateFolder, newest: Checkpoint | None) -> None:
        where = self.state.uri + (f" on {socket.gethostname()}" if self.embedded else "")
        with contextlib.ExitStack() as stack:
            leases: lease.Leases = lease.FolderLeases(state)
            names = [self.output.name]
            if isinstance(self.output, Topic):
                admin = stack.enter_context(client.admin(self.output, self.settings.kafka))
                leases = BrokerLeases(admin)
                names = [self.output.beside(each).name for each in self.operator.outputs]
            interval = float(self.settings.job.checkpoint_interval)
            wanted = Lease(self.output.name, frozenset(names), where, interval, time.time())
            lease.acquire(leases, wanted, bool(self.embedded), newest.written if newest else 0)

    def _state_folder(self, identity: str) -> StateFolder:
        """Each output has one of its own, so that no job can take another's state."""
        parent = self.options.checkpoints
        if parent is None and isinstance(self.output, Path):
            return StateFolder(self.output / ".checkpoints")
        if parent is None and self.embedded:
            parent = str(platformdirs.user_state_path("flink-isca"))
        if not (parent := parent or submitted.option("execution.checkpointing.dir")):
            raise SettingsError("On a cluster, give --checkpoints a folder that all nodes reach.")
        return StateFolder(f"{parent.rstrip('/')}/{self.output.name}-{digest(identity)}")

    def _create_folders(self) -> None:
        """State holds users' raw data. But a cluster may reach it as another user."""
        if isinstance(self.output, Path) and self.embedded:
            folder.create(self.output)
        if state := self.state.local:
            state.mkdir(OWNER_ONLY if self.embedded else 0o777, parents=True, exist_ok=True)
            if self.embedded and self.options.checkpoints is None:
                state.chmod(OWNER_ONLY)


def digest(*parts: object) -> str:
    return hashlib.sha256(msgspec.json.encode(parts)).hexdigest()[:12]
