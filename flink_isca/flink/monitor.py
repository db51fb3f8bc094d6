"""Follow a running job: say how it fares, and stop it in order."""

import contextlib
import logging
import math
import re
import signal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from py4j.protocol import Py4JError
from pyflink.common import JobClient
from pyflink.java_gateway import get_gateway
from pyflink.util.exceptions import JavaException

from flink_isca.errors import SetupError
from flink_isca.files.disk import check_disks
from flink_isca.flink.embedded import EmbeddedFlink
from flink_isca.flink.failures import Restarts, explain, failed_start
from flink_isca.flink.rest import JobApi
from flink_isca.inputs import Tally
from flink_isca.kafka.progress import CaughtUp

log = logging.getLogger(__name__)

_LONGEST_PAUSE = 0.3  # seconds
_REPORT_SECONDS, _COUNT_SECONDS = 2.0, 10.0
_QUEUE_SECONDS = 30.0
_STOP_SECONDS, _CANCEL_SECONDS = 30.0, 5.0
_LOSS = re.compile(rb"(?:Input was lost|Output may be lost): .*")
_REGISTRY = re.compile(rb"The schema registry at \S+ is (?:not )?answering.*")


@dataclass(frozen=True)
class EmbeddedJob:
    """What can be seen of a job that runs inside this command."""

    flink: EmbeddedFlink
    folders: Sequence[Path]  # to which it writes
    resumed: str | None  # the metadata file from which it did


class WorkerNews:
    """Repeats on the console what workers log for the user. Metrics would come too late."""

    def __init__(self) -> None:
        self._losses: set[bytes] = set()  # a restart finds each again
        self._of_registry = b""  # each worker says the same

    def __call__(self, line: bytes) -> None:
        if (news := _LOSS.search(line)) and news[0] not in self._losses:
            self._losses.add(news[0])
        elif (news := _REGISTRY.search(line)) and news[0] != self._of_registry:
            self._of_registry = news[0]
        else:
            return
        log.warning("%s", news[0].decode(errors="replace"))


@contextlib.contextmanager
def _noting_interruptions() -> Iterator[list[float]]:
    """A KeyboardInterrupt inside a call to Java would cut the connection that stops the job."""
    moments: list[float] = []

    def note(*_: object) -> None:
        # A terminal or `timeout` may send one request to both the process and its group.
        if not moments or time.monotonic() - moments[-1] > 0.5:
            moments.append(time.monotonic())

    interrupting = [
        number
        for number in signal.valid_signals()
        if signal.getsignal(number) is signal.default_int_handler
    ]
    for number in interrupting:
        signal.signal(number, note)
    try:
        yield moments
    finally:
        for number in interrupting:
            signal.signal(number, signal.default_int_handler)


def _pause(since: float, least: float = 0.01) -> None:
    """Asking costs the job time. So the longer a wait has lasted, the less often it asks."""
    time.sleep(min(least + (time.monotonic() - since) / 20, _LONGEST_PAUSE))


class JobMonitor:
    def __init__(
        self, job: JobClient, savepoints: str, embedded: EmbeddedJob | None, republishing: bool
    ) -> None:
        self._job, self._savepoints, self._embedded = job, savepoints, embedded
        self._result = job.get_job_execution_result()
        self._rest = JobApi(embedded.flink.rest, str(job.get_job_id())) if embedded else None
        self._failures: set[int] = set()
        self._restarts = Restarts(embedded.resumed if embedded else None)
        self._deserted = self._alarms = 0
        self._told_of_outage = republishing  # whose messages would pass for those after an outage
        self._fewest_queued, self._queue_shrank = math.inf, 0.0
        self._next_count = 0.0
        self._interruptions: list[float] = []

    def until(self, caught_up: CaughtUp | None) -> bool:
        """Wait for the job's own end, for `caught_up`, or for Ctrl-C. False means Ctrl-C."""
        began = time.monotonic()
        next_report = began + _REPORT_SECONDS
        with _noting_interruptions() as self._interruptions, self._ending_embedded_job():
            while not self._result.done():
                if self._interruptions:
                    log.info("Stopping. The next run resumes from here.")
                    if not self._stop(drain=False):
                        log.info("No savepoint was taken, so that is from the last checkpoint.")
                    return False
                if (
                    caught_up
                    and caught_up(self._offsets_read)
                    and self._settle()
                    and not self._has_queued_keys()
                    and self._stop(drain=True)
                ):
                    break
                if self._rest and time.monotonic() >= next_report:
                    next_report = time.monotonic() + _REPORT_SECONDS
                    self._check_log()
                    with contextlib.suppress(OSError):  # it goes away as the job ends
                        self._report_failures(self._rest)
                        self._keep_task_manager(self._rest)
                        self._report_counts(self._rest)
                _pause(began, least=0.1)
        try:
            self._result.result()
        except Exception as error:  # PyFlink passes on whatever Java threw
            self._check_log(str(error))
            raise SetupError(f"The job failed: {explain(str(error))}") from None
        return True

    @contextlib.contextmanager
    def _ending_embedded_job(self) -> Iterator[None]:
        """An exiting JVM deletes its working files. No checkpoint may be under way by then."""
        try:
            yield
        finally:
            if self._embedded and not self._result.done():
                with contextlib.suppress(Py4JError, JavaException):  # it has just ended
                    self._job.cancel()
                began = time.monotonic()
                while not self._result.done() and time.monotonic() - began < _CANCEL_SECONDS:
                    _pause(began)

    def _settle(self) -> bool:
        """A checkpoint pushes all that was read through to the lanes, ahead of the end."""
        if self._rest is None:
            return True  # the offsets were committed, so there has been one
        with contextlib.suppress(OSError):
            outcome, began = self._rest.checkpoint(), time.monotonic()
            while (succeeded := outcome()) is None and not self._interruptions:
                _pause(began)
            return bool(succeeded)
        return False

    def _stop(self, drain: bool) -> bool:
        """With `drain`, all that is held is learned and published first."""
        began = time.monotonic()
        deadline = math.inf if drain else began + _STOP_SECONDS
        ignored = 0 if drain else 1  # a further Ctrl-C means now
        # PyFlink's own method cannot ask for RocksDB's format, which is much quicker to write.
        native = get_gateway().jvm.org.apache.flink.core.execution.SavepointFormatType.NATIVE
        saved = self._job._j_job_client.stopWithSavepoint(drain, self._savepoints, native)
        while not saved.isDone() and time.monotonic() < deadline:
            if len(self._interruptions) > ignored:
                break
            _pause(began)
        return saved.isDone() and not saved.isCompletedExceptionally()

    def _check_log(self, trace: str = "") -> None:
        """Only the log says why a checkpoint failed, or a worker did not start."""
        if not self._embedded:
            return
        printed = self._embedded.flink.log
        check_disks(self._embedded.folders, trace + (recent := printed.recent))
        if cause := failed_start(recent):
            raise SetupError(
                f"A Python worker could not start: {cause}. Workers need flink-isca installed in "
                f"the Python that Flink's python.executable names. See {printed.path}."
            )

    def _report_failures(self, rest: JobApi) -> None:
        for failure in reversed(rest.failures()):
            moment, trace = failure["timestamp"], failure["stacktrace"]
            if moment not in self._failures:
                self._check_log(trace)
                self._restarts.note(trace, moment / 1000, rest.completed_checkpoints())
                self._failures.add(moment)
                log.warning("Restarting from the last checkpoint after: %s", explain(trace))

    def _keep_task_manager(self, rest: JobApi) -> None:
        """A restart that interrupts PyFlink in an Arrow batch takes the TaskManager down with it.

        A cluster has others. An embedded job would wait for one for ever.
        """
        self._deserted = 0 if rest.task_managers() else self._deserted + 1
        if self._embedded and self._deserted == 2:  # a new one takes a moment to register
            self._deserted = 0
            log.warning("Flink lost its TaskManager. Starting another.")
            self._embedded.flink.cluster.result().startTaskManager()

    def _report_counts(self, rest: JobApi) -> None:
        """Flink gathers all its metrics for any question, so a job that is well is seldom asked."""
        if time.monotonic() < self._next_count:
            return
        tally = Tally()
        counts = rest.metrics(r"isca\.(accepted|republished|rejected_\w+)")
        if counts.pop("republished", 0) and not self._told_of_outage:
            self._told_of_outage = True
            log.warning(
                "The job was down for so long that the broker may have discarded its last messages "
                "(kafka.transaction_timeout). Their keys are published again, as 'resumed'."
            )
        tally.accepted = counts.pop("accepted", 0)
        tally.causes.update({name.removeprefix("rejected_"): n for name, n in counts.items()})
        # Rejected records are counted seconds before the events held beside them.
        alarming = tally.nearly_all_rejected and tally.causes.total() >= 100
        self._alarms = self._alarms + 1 if alarming else 0
        if tally.accepted and not alarming:
            self._next_count = time.monotonic() + _COUNT_SECONDS
        if self._alarms == 6:
            log.warning("%s See `flink-isca consume OUT --rejected`.", tally)

    def _has_queued_keys(self) -> bool:
        """The last savepoint would wait for them all, and might time out.

        While the topic flows the queue may never empty, so it counts only as long as it shrinks.
        """
        queued = 0
        with contextlib.suppress(OSError):
            queued = sum(self._rest.metrics(r"isca\.(queued_keys)").values()) if self._rest else 0
        if 0 < queued < self._fewest_queued:
            self._fewest_queued, self._queue_shrank = queued, time.monotonic()
        return queued > 0 and time.monotonic() - self._queue_shrank < _QUEUE_SECONDS

    def _offsets_read(self) -> dict[int, int]:
        with contextlib.suppress(OSError):
            if self._rest:
                last = self._rest.metrics(r"partition\.(\d+)\.currentOffset", "max")
                return {int(partition): at + 1 for partition, at in last.items() if at >= 0}
        return {}
