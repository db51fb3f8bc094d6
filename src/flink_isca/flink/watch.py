"""Follow a running job: explain its failures in one line, and stop it in order."""

import contextlib
import json
import logging
import re
import time
import urllib.request
from collections.abc import Callable
from typing import Any

from pyflink.common import JobClient
from pyflink.java_gateway import get_gateway

from flink_isca.errors import SetupError
from flink_isca.inputs import Tally

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.1
_REPORT_SECONDS = 2.0
_STOP_SECONDS = 60.0
_OWN_ERROR = re.compile(r"^flink_isca\.errors\.\w+: (.*)", re.MULTILINE)
_PYTHON_ERROR = re.compile(r"^Traceback .*\n(?: .*\n)+(\S.*)", re.MULTILINE)
_JAVA_CAUSE = re.compile(
    r"^(?:Caused by: )?(?:[\w$]+\.)+([\w$]+(?:Exception|Error).*)", re.MULTILINE
)


def explain(trace: str) -> str:
    """The root cause in a stack trace."""
    for pattern in (_OWN_ERROR, _PYTHON_ERROR, _JAVA_CAUSE):
        if causes := pattern.findall(trace):
            return causes[-1][:600]
    return trace.partition("\n")[0]


class Watch:
    def __init__(self, job: JobClient, savepoints: str, rest: str | None) -> None:
        """`rest` is the address of an embedded job's REST interface."""
        self._job, self._savepoints = job, savepoints
        self._result = job.get_job_execution_result()
        self._rest = rest and f"http://{rest}/jobs/{job.get_job_id()}"
        self._failures: set[int] = set()
        self._python_faults = 0
        self._alarms = 0

    def until(self, caught_up: Callable[[], bool]) -> bool:
        """Wait for the job's own end, for `caught_up`, or for Ctrl-C. False means Ctrl-C."""
        next_report = 0.0
        try:
            while not self._result.done():
                if caught_up() and self._stop(drain=True, seconds=float("inf")):
                    break
                if self._rest and time.monotonic() >= next_report:
                    next_report = time.monotonic() + _REPORT_SECONDS
                    with contextlib.suppress(OSError):  # it goes away as the job ends
                        self._report_failures()
                        self._report_rejections()
                time.sleep(_POLL_SECONDS)
        except KeyboardInterrupt:
            log.info("Stopping. The next run resumes from here.")
            if not self._stop(drain=False, seconds=_STOP_SECONDS):
                log.info("No savepoint could be taken, so that is from the last checkpoint.")
            return False
        try:
            self._result.result()
        except Exception as error:  # PyFlink passes on whatever Java threw
            raise SetupError(f"The job failed: {explain(str(error))}") from None
        return True

    def _stop(self, drain: bool, seconds: float) -> bool:
        """With `drain`, all that is held is learned and published first."""
        deadline = time.monotonic() + seconds
        # PyFlink's own method cannot ask for RocksDB's format, which is much quicker to write.
        native = get_gateway().jvm.org.apache.flink.core.execution.SavepointFormatType.NATIVE
        saved = self._job._j_job_client.stopWithSavepoint(drain, self._savepoints, native)
        while not saved.isDone() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 5)
        return saved.isDone() and not saved.isCompletedExceptionally()

    def _report_failures(self) -> None:
        for failure in self._get("/exceptions")["exceptionHistory"]["entries"]:
            if failure["timestamp"] in self._failures:
                continue
            self._failures.add(failure["timestamp"])
            trace = failure["stacktrace"]
            self._python_faults += bool(_PYTHON_ERROR.search(trace))
            if _OWN_ERROR.search(trace):
                raise SetupError(explain(trace))
            if self._python_faults >= 3:
                raise SetupError(f"The job failed three times: {explain(trace)}")
            log.warning("Restarting from the last checkpoint after: %s", explain(trace))

    def _report_rejections(self) -> None:
        tally = Tally()
        for vertex in self._get("")["vertices"]:
            if vertex["name"].startswith("learn"):
                path = f"/vertices/{vertex['id']}/subtasks/metrics"
                names = [metric["id"] for metric in self._get(path) if ".isca." in metric["id"]]
                for metric in self._get(f"{path}?agg=sum&get={','.join(names)}") if names else ():
                    name = metric["id"].rpartition(".")[2]
                    if name == "accepted":
                        tally.accepted = int(metric["sum"])
                    elif name.startswith("rejected_"):
                        tally.causes[name.removeprefix("rejected_")] = int(metric["sum"])
        # Rejected records are counted seconds before the events held beside them.
        alarming = tally.nearly_all_rejected and tally.causes.total() >= 100
        self._alarms = self._alarms + 1 if alarming else 0
        if self._alarms == 6:
            log.warning("%s See `flink-isca consume OUT --rejected`.", tally)

    def _get(self, path: str) -> Any:
        with _DIRECT.open(f"{self._rest}{path}", timeout=5) as answer:
            return json.load(answer)


_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
