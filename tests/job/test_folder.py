import os

from commands import invoke, refusal, write_lines
from support import EVENT_OPTIONS, blob_events

from flink_isca import Consumer
from flink_isca.files.folder import parts


def test_summarize_names_a_full_disk_and_leaves_no_part_behind(tmp_path, disk):
    source, output = write_lines(tmp_path / "in.jsonl", blob_events(2000)), disk("size=8k") / "out"
    summarize = ["summarize", source, "--output", output, *EVENT_OPTIONS]
    assert f"Cannot write to {output}: No space left on device. Make room" in refusal(*summarize)
    assert not list(output.glob("*/*"))
    disk("size=8m")
    invoke(*summarize)
    assert sum(summary.events for summary in Consumer(output).latest().values()) == 2000
    assert (output / "rejected").stat().st_mode & 0o077 == 0


def test_a_copy_of_a_folder_keeps_the_order_of_a_writers_parts(tmp_path):
    (tmp_path / "alerts").mkdir()
    names = [f"20270101T000000.0Z-0a-1b-{number}.jsonl" for number in range(12)]
    for age, name in enumerate(names):
        (part := tmp_path / "alerts" / name).touch()
        os.utime(part, (1000 - age, 1000 - age))
    assert [part.name for part in parts(tmp_path, "alerts")] == names
