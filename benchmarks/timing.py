"""Time some methods while a benchmark runs."""

import time


def time_method(owner, name, seconds, part):
    """From now on, add the CPU time of each call to `seconds[part]`."""
    method = getattr(owner, name)

    def timed(*arguments):
        start = time.thread_time()
        result = method(*arguments)
        seconds[part] += time.thread_time() - start
        return result

    setattr(owner, name, timed)
