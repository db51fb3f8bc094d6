import json
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support import blob_events, clusters_of, library_summaries

from flink_isca.model.summary import Summary

pytestmark = pytest.mark.flink


def test_one_call_summarises_a_table_in_row_time_order_or_a_stream_as_it_comes(tmp_path):
    events = blob_events(1500)
    shuffled = random.Random(0).sample(events, len(events))
    (tmp_path / "events.jsonl").write_text("\n".join(map(json.dumps, shuffled)))
    program = [
        sys.executable,
        Path(__file__).with_name("own_pipeline.py"),
        tmp_path / "events.jsonl",
    ]
    done = subprocess.run(program, capture_output=True, text=True, timeout=240)
    assert done.returncode == 0, done.stderr

    lines = (line for line in done.stdout.splitlines() if line.startswith("{"))
    latest = {summary.key: summary for summary in map(Summary.from_json, lines)}
    as_one_key = [event | {"key": "all"} for event in events]
    assert clusters_of(latest) == clusters_of(library_summaries(events + as_one_key))
    assert latest["eu"].time.timestamp() == max(e["at"] for e in events if e["key"] == "eu")
