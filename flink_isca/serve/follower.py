"""Keep a store current with a job's outputs, through lost brokers and replaced topics."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from flink_isca.analysis.report.store import Store
from flink_isca.consumer import Consumer
from flink_isca.errors import InputError, IscaError, MissingOutputError
from flink_isca.publish.messages import Output

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2.0
_PARTING_SECONDS = 2.0


class Follower:
    """A thread for each output. After a failure it reads all anew, and meanwhile shows the old."""

    def __init__(self, consumer: Consumer) -> None:
        self.consumer = consumer
        self.over = threading.Event()
        self.troubles: dict[Output, str] = {}
        self._shown = self._filling = _Pass()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self.spawn(self._follow_summaries)
        self.spawn(lambda: self._follow_beside("alerts"))
        self.spawn(lambda: self._follow_beside("entities"))
        return self

    def __exit__(self, *_: object) -> None:
        self.over.set()
        deadline = time.monotonic() + _PARTING_SECONDS  # one may be waiting for a lost broker
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    @property
    def store(self) -> Store:
        return self._shown.store

    @property
    def version(self) -> str:
        """It changes whenever a view may have."""
        return f"{self._shown.began}-{self.store.version}"

    @property
    def has_caught_up(self) -> bool:
        return self._filling.is_whole

    @property
    def quiet_seconds(self) -> float:
        """Since the last summary was read."""
        return time.monotonic() - self._filling.heard

    @property
    def unreadable(self) -> tuple[int, str]:
        """How many messages were passed over, and why the last one was."""
        return self._shown.unreadable

    def spawn(self, work: Callable[[], None]) -> None:
        self._threads.append(thread := threading.Thread(target=work, daemon=True))
        thread.start()

    def wait_to_catch_up(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self._filling.is_whole and not self.troubles and time.monotonic() < deadline:
            time.sleep(0.02)

    def start_anew(self) -> None:
        self._filling = _Pass()

    def _follow_summaries(self) -> None:
        while not self.over.is_set():
            filling = self._filling
            if self._read("summaries", filling):
                return
            if filling is self._filling:
                self.over.wait(_RETRY_SECONDS)
                self.start_anew()

    def _follow_beside(self, output: Output) -> None:
        """A job may not have this output, or not yet. Its records may be read more than once."""
        while not self.over.is_set():
            filling = self._filling
            if output != "entities" or filling.store.entity:
                self._read(output, filling)
            self.over.wait(_RETRY_SECONDS if output in filling.caught_up else 0.2)

    def _read(self, output: Output, filling: "_Pass") -> bool:
        """Until a failure or a new pass. True if the output has an end, as a file does."""
        try:
            for line in self.consumer.lines(output, follow=True):
                if self.over.is_set() or filling is not self._filling:
                    return False
                filling.take(output, line)
                if line is None:
                    self.troubles.pop(output, None)
                if not self.store.version or filling.is_whole:
                    self._shown = filling
        except Exception as error:  # The page must say so, and not freeze unnoticed.
            filling.caught_up |= {output} - {"summaries"}
            if output == "summaries" or not isinstance(error, MissingOutputError):
                self._note(output, error)
            else:
                self.troubles.pop(output, None)
            return False
        return True

    def _note(self, output: Output, error: Exception) -> None:
        text = f"Cannot read the {output}. {error}"
        if self.troubles.get(output) != text:
            log.warning("%s", text, exc_info=not isinstance(error, IscaError | OSError))
        self.troubles[output] = text


class _Pass:
    """One reading of the outputs from their beginnings."""

    def __init__(self) -> None:
        self.store, self.began, self.heard = Store(), time.time_ns(), time.monotonic()
        self.caught_up: set[Output] = set()
        self.unreadable = 0, ""

    @property
    def is_whole(self) -> bool:
        needed = {"summaries", "alerts", "entities" if self.store.entity else "alerts"}
        return needed <= self.caught_up

    def take(self, output: Output, line: bytes | None) -> None:
        if line is None:
            self.store.flush()
            self.caught_up.add(output)
            return
        try:
            self.store.add(output, line)
        except InputError as error:
            self.unreadable = self.unreadable[0] + 1, str(error)
        if output == "summaries":
            self.heard = time.monotonic()
