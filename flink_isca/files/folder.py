"""An output folder: a subfolder for each output, holding JSON Lines.

Parts whose names begin with a dot are not committed yet.
"""

import contextlib
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path

from flink_isca.files.disk import OWNER_ONLY, writing_to
from flink_isca.model.summary import Head
from flink_isca.publish.messages import OUTPUTS, Message, Output, Tombstone, output_of, read_update

STANDARD_INPUT = Path("-")
SUFFIX = ".jsonl"
_POLL_SECONDS = 0.5
_BUFFER_BYTES = 1 << 20  # a summary is a long line


def part_prefix() -> str:
    """Every part of one run begins with this, and later runs sort later."""
    return datetime.now(UTC).strftime("%Y%m%dT%H%M%S.%fZ")


def is_part(file: Path) -> bool:
    return file.parent.name in OUTPUTS and bool(re.match(r"\d{8}T[\d.]+Z-", file.name))


def create(folder: Path) -> None:
    """Rejected records are users' raw data. Whoever wants to share them opens their folder."""
    (folder / "rejected").mkdir(OWNER_ONLY, parents=True, exist_ok=True)


@contextlib.contextmanager
def writer(folder: Path, outputs: Iterable[Output]) -> Iterator[Callable[[Message], object]]:
    """Write one part for each output. They are committed together, or on a failure not at all."""
    name = f"{part_prefix()}-0{SUFFIX}"
    drafts = {output: folder / output / f".{name}" for output in outputs}
    with writing_to([folder]), contextlib.ExitStack() as stack:
        create(folder)
        files = {}
        for output, draft in drafts.items():
            draft.parent.mkdir(exist_ok=True)
            stack.callback(draft.unlink, missing_ok=True)
            files[output] = stack.enter_context(draft.open("w", encoding="utf-8", newline="\n"))
        yield lambda message: print(message.to_json(), file=files[output_of(message)])
        for file in files.values():
            file.close()
        for draft in drafts.values():
            if draft.stat().st_size:
                draft.rename(draft.with_name(name))


def parts(folder: Path, output: Output) -> list[Path]:
    """The committed parts, oldest first. One writer's go by their numbers, which a copy keeps."""
    times = {}
    for part in (folder / output).glob(f"[!.]*{SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):  # old parts may be tidied away at any time
            times[part] = part.stat().st_mtime_ns
    by_writer: dict[str, list[Path]] = {}
    for part in sorted(times, key=times.__getitem__):
        by_writer.setdefault(part.name.rpartition("-")[0] or part.name, []).append(part)
    numbered = (sorted(own, key=lambda p: (len(p.name), p.name)) for own in by_writer.values())
    return sorted(itertools.chain.from_iterable(numbered), key=_run_of)


def read_lines(folder: Path, output: Output, follow: bool = False) -> Iterator[bytes | None]:
    """Each committed line, and None whenever there is no more for now."""
    seen: set[Path] = set()
    while True:
        new = [part for part in parts(folder, output) if part not in seen]
        seen.update(new)
        for run in [list(group) for _, group in itertools.groupby(new, _run_of)]:
            try:
                yield from _in_order(run) if output == "summaries" and run[1:] else lines_of(run)
            except FileNotFoundError:
                if not follow:
                    raise
                seen.difference_update(run)  # what is left of them is read again
        yield None
        if not follow:
            return
        time.sleep(_POLL_SECONDS)


def _run_of(part: Path) -> str:
    return part.name.partition("-")[0]


def lines_of(files: Iterable[Path]) -> Iterator[bytes]:
    for file in files:
        with file.open("rb", _BUFFER_BYTES) as lines:
            yield from filter(None, map(bytes.rstrip, lines))


def _in_order(run: list[Path]) -> Iterator[bytes]:
    """Flink names a run's parts at random, and a copy loses their times, so go by `seq`."""
    places = []
    for part in run:
        with part.open("rb", _BUFFER_BYTES) as lines:
            start = 0
            for line in lines:
                if isinstance(head := read_update(line, Head), Tombstone):
                    return lines_of(run)  # after it, `seq` starts again
                places.append((head.seq, part, start))
                start += len(line)
    return (_line_at(part, start) for _, part, start in sorted(places))


def _line_at(part: Path, start: int) -> bytes:
    with part.open("rb") as lines:
        lines.seek(start)
        return lines.readline().rstrip()
