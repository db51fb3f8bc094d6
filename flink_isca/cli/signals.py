"""Every polite request to stop is treated like Ctrl-C."""

import signal


def interrupt_on_termination() -> None:
    # SIGINT too, since a shell starts its background jobs with that ignored.
    for request in (signal.SIGINT, signal.SIGTERM):
        signal.signal(request, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, signal.default_int_handler)
