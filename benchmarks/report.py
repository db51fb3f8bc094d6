"""The time and memory of `report` and `serve`, as the keys grow.

python benchmarks/report.py [--keys 1,100,1000,10000]
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import psutil
import requests
from msgspec.structs import replace

from flink_isca import ISCA

COMMAND = [sys.executable, "-m", "flink_isca"]
PATHS = ("", "view?q=77", "view?key=k0", "api/keys", "api/keys/k0")


def write(folder, keys):
    """One message for each key, with 200 clusters of 8 features. A tenth of the keys are silent."""
    random = np.random.default_rng(0)
    rows = random.choice(random.normal(0, 4, (5, 8)), 20_000) + random.normal(size=(20_000, 8))
    summary = ISCA().fit(rows, timestamps=1.7e9 + np.arange(len(rows))).summary()
    (part := folder / "summaries" / "part.jsonl").parent.mkdir()
    with part.open("w") as lines:
        for number in range(keys):
            moment = summary.time - timedelta(40 * (number % 10 == 9))
            print(replace(summary, key=f"k{number}", time=moment).to_json(), file=lines)
    return part.stat().st_size


def report(folder):
    """CPU seconds, peak bytes, and the page's bytes."""
    arguments = [*COMMAND, "report", folder, "--output", page := folder / "page.html"]
    _, status, usage = os.wait4(subprocess.Popen(arguments, stderr=subprocess.DEVNULL).pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, 1024 * usage.ru_maxrss, page.stat().st_size


def serve(folder):
    """CPU seconds to catch up, the median seconds of each path, and bytes in memory."""
    arguments = [*COMMAND, "serve", folder, "--port", "0"]
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search("http://.*/", server.stderr.readline())[0]
            while requests.get(f"{address}api/status").json()["state"] == "reading":
                time.sleep(0.2)
            start, times = sum(server.cpu_times()[:2]), {}
            for path in PATHS:
                answers = [requests.get(address + path) for _ in range(5)]
                assert all(answer.ok for answer in answers)
                times[path] = statistics.median(each.elapsed.total_seconds() for each in answers)
            return start, times, server.memory_info().rss
        finally:
            server.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", default="1,100,1000,10000")
    for keys in map(int, parser.parse_args().keys.split(",")):
        with tempfile.TemporaryDirectory() as name:
            print(f"{keys:,} keys, {write(Path(name), keys) / 1e6:.0f} MB of messages")
            seconds, memory, size = report(Path(name))
            print(f"  report: {seconds:.1f} CPU s, {memory / 1e6:.0f} MB, page {size / 1e6:.1f} MB")
            seconds, times, memory = serve(Path(name))
            print(f"  serve: {seconds:.1f} CPU s to catch up, {memory / 1e6:.0f} MB")
            print("  " + ", ".join(f"/{path} {1000 * each:.0f} ms" for path, each in times.items()))


if __name__ == "__main__":
    main()
