import pytest

from flink_isca.errors import SetupError
from flink_isca.flink import monitor
from flink_isca.flink.failures import Restarts
from flink_isca.java import process

WRAPPED = "java.lang.RuntimeException: One or more fetchers failed\n\tat Fetcher.run\nCaused by: "
NO_CLASS = WRAPPED + "java.lang.ClassNotFoundException: com.github.luben.zstd.BufferPool\n"
KAFKA = "org.apache.flink.kafka.shaded.org.apache.kafka.common"
IN_PYTHON = WRAPPED + 'Traceback (most recent call last):\n  File "a.py"\nKeyError: 7\n'


def restarts_until_the_end(trace, seconds_apart=20, checkpoints_between=0):
    restarts = Restarts()
    for count in range(100):
        try:
            restarts.note(trace, count * seconds_apart, count * checkpoints_between)
        except SetupError as error:
            return count, str(error)
    return None


@pytest.mark.parametrize("seconds_apart", [1, 120])
def test_a_fault_at_each_restart_ends_the_job_with_its_cause(seconds_apart):
    count, message = restarts_until_the_end(NO_CLASS, seconds_apart)
    assert count == 2
    assert message.endswith("ClassNotFoundException: com.github.luben.zstd.BufferPool")


def test_checkpoints_in_between_only_put_the_end_off():
    assert restarts_until_the_end(NO_CLASS, checkpoints_between=2)[0] == 9
    assert restarts_until_the_end(IN_PYTHON, checkpoints_between=2)[0] == 2


def test_a_rare_fault_never_ends_the_job():
    assert restarts_until_the_end(IN_PYTHON, 86_400, 40_000) is None


@pytest.mark.parametrize(
    "cause",
    [
        f"{KAFKA}.errors.TimeoutException: Timeout expired while awaiting InitProducerId",
        f"{KAFKA}.config.ConfigException: No resolvable bootstrap urls given in bootstrap.servers",
        "java.io.IOException: Failed to commit 1 committables after 10 retries",
        "java.net.ConnectException: Connection refused",
    ],
)
def test_an_outage_is_waited_out(cause):
    assert restarts_until_the_end(WRAPPED + cause, seconds_apart=1) is None


def test_damage_that_a_worker_finds_names_the_checkpoint():
    trace = "flink_isca.errors.StateError: The stored key state is damaged: no sum.\n"
    with pytest.raises(SetupError, match=r"no sum\. The job had resumed from /chk-7/_metadata"):
        Restarts("/chk-7/_metadata").note(trace, 0, 0)


def test_a_loss_is_told_once_and_each_outage_of_the_registry_again(monkeypatch):
    told, hear = [], monitor.WorkerNews()
    monkeypatch.setattr(monitor.log, "warning", lambda _, text: told.append(text))
    loss, registry = "Input was lost: 5 records.", "The schema registry at http://r is"
    down, up = f"{registry} not answering (refused).", f"{registry} answering again."
    for text in (loss, "something else", down, down, up, loss, down):
        hear(f"12:00 WARN worker - {text}\n".encode())
    assert told == [loss, down, up, down]


def test_a_log_that_gets_its_file_late_loses_nothing(tmp_path):
    log, heard = process.ProcessLog(), []
    log.follow([b"early\n"])
    log.keep_in(tmp_path / "log", heard.append)
    log.follow([b"late\n"])
    assert (log.path.read_text(), heard) == ("early\nlate\n", [b"late\n"])


def test_a_log_is_private_and_stays_small(tmp_path, monkeypatch):
    monkeypatch.setattr(process, "_LOG_BYTES", 1000)
    with process.child(["seq", "3000"], log := process.ProcessLog(tmp_path / "log")) as counting:
        counting.wait()
    older, newer = tmp_path / "log.1", tmp_path / "log"
    assert sorted(tmp_path.iterdir()) == [newer, older]
    assert (older.read_text() + newer.read_text()).endswith("\n2999\n3000\n")
    assert log.recent.endswith("\n2999\n3000\n")
    for file in (older, newer):
        assert file.stat().st_size < 1010
        assert file.stat().st_mode & 0o077 == 0
