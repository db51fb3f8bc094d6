"""Every polite request to stop is treated like Ctrl-C."""

import contextlib
import signal
from collections.abc import Iterator


def interrupt_on_termination() -> None:
    # SIGINT too, since a shell starts its background jobs with that ignored.
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """A first request to stop waits for the end of the block. A second does not."""
    asked = False

    def note(*_: object) -> None:
        nonlocal asked
        if asked:
            raise KeyboardInterrupt
        asked = True

    requests = signal.SIGINT, signal.SIGTERM, signal.SIGHUP
    held = [each for each in requests if signal.getsignal(each) is signal.default_int_handler]
    try:
        for request in held:
            signal.signal(request, note)
        yield
    finally:
        for request in held:
            signal.signal(request, signal.default_int_handler)
    if asked:
        raise KeyboardInterrupt
