"""Why a job failed, in one line, and whether another restart can help."""

import collections
import math
import re

from flink_isca.errors import SetupError

_OWN_ERROR = re.compile(r"^flink_isca\.errors\.\w+: (.*)", re.MULTILINE)
# Beam puts words of its own before the traceback, on the same line.
_PYTHON_ERROR = re.compile(r"Traceback \(most .*\n(?: .*\n)+(\S.*)", re.MULTILINE)
_JAVA_CAUSE = re.compile(
    r"^(?:Caused by: |: )?(?:[\w$]+\.)+([\w$]+(?:Exception|Error).*)", re.MULTILINE
)
# A traceback through the place where Beam's worker unpickles and opens a function.
_FAILED_START = re.compile(r"bundle_processor_cache\.get\(\n(?: .*\n)+(\S.*)\n")
# What a job runs into while a broker, a store or the network is away.
_OUTAGE = re.compile(
    r"kafka\.common\.errors\.(Timeout|Disconnect|Network|NotEnoughReplicas|NotLeader|KafkaStorage"
    r"|\w*Coordinator|\w+NotAvailable)|java\.net\.(Connect|NoRouteToHost|Socket|UnknownHost)"
    r"|No resolvable bootstrap urls|Failed to commit \d+ committables|Checkpoint expired"
)
_UNREADABLE_STATE = re.compile(r"is damaged|Could not restore|initializeState")

_REPEATS = 3
_REPEATS_AMID_CHECKPOINTS = 10  # a job that gets on in between may just be unlucky
_FORGIVEN_SECONDS = 600.0  # without a failure


def explain(trace: str) -> str:
    """The root cause in a stack trace."""
    for pattern in (_OWN_ERROR, _PYTHON_ERROR, _JAVA_CAUSE):
        if causes := pattern.findall(trace):
            return causes[-1][:600]
    return trace.partition("\n")[0]


def failed_start(log: str) -> str | None:
    """Why a worker could not start, by Flink's log.

    Such a worker takes no input, and Flink hears why only once it has sent a whole bundle. With a
    large one it waits for ever.
    """
    failure = _FAILED_START.search(log)
    return failure[1] if failure else None


class Restarts:
    """Ends a job whose fault comes back at each restart, and lets one wait out an outage."""

    def __init__(self, resumed: str | None = None) -> None:
        self._resumed = resumed
        # For each cause, how many checkpoints the job had completed each time.
        self._causes: dict[str, list[int]] = collections.defaultdict(list)
        self._last = -math.inf

    def note(self, trace: str, time: float, checkpoints: int) -> None:
        """Raises if the job should not be restarted after this failure."""
        cause, in_python = explain(trace), _PYTHON_ERROR.search(trace)
        if _OWN_ERROR.search(trace):
            raise SetupError(cause + self._origin(trace))
        if _OUTAGE.search(trace) and not in_python:
            return
        if time - self._last > _FORGIVEN_SECONDS:
            self._causes.clear()
        self._last = time
        times = self._causes[re.sub(r"\w*\d\w*", "", cause)]  # ids and ports change
        times.append(checkpoints)
        # The same events give the same exception, however long they were held first.
        repeats = len(times) if in_python else times.count(checkpoints)
        if repeats >= _REPEATS or len(times) >= _REPEATS_AMID_CHECKPOINTS:
            raise SetupError(
                f"The job failed {len(times)} times in the same way: {cause}{self._origin(trace)}"
            )

    def _origin(self, trace: str) -> str:
        """Some damage shows only once the state is read."""
        if not self._resumed or not _UNREADABLE_STATE.search(trace):
            return ""
        return (
            f" The job had resumed from {self._resumed}. Put back a copy of the state, or name an "
            "older savepoint with --savepoint."
        )
