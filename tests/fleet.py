"""Ten days of three hosts' readings, in which one has a fault and another stops for a day."""

import numpy as np

START, DAY = 1_767_225_600, 86_400  # 2026-01-01
FAULT = START + 8 * DAY, START + 8 * DAY + 7200  # of web-1
OUTAGE = START + 6 * DAY, START + 7 * DAY  # of web-2
FLEET_OPTIONS = ["--key", "host", "--time", "at", "--features", "cpu,disk"]


def readings():
    random, events = np.random.default_rng(0), []
    for at in range(START, START + 10 * DAY, 300):
        for host in ("web-1", "web-2", "db"):
            cpu, disk = random.normal([40, 60], 2).round(1).tolist()
            cpu += 120 * (host == "web-1" and FAULT[0] <= at < FAULT[1])
            if host != "web-2" or not OUTAGE[0] <= at < OUTAGE[1]:
                events.append({"host": host, "at": at, "cpu": cpu, "disk": disk})
    return events
