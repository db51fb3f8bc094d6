import itertools
import json
import operator
import signal
import time
from datetime import UTC, datetime, timedelta

import pytest
import requests
from commands import invoke, refusal
from support import Background, Record, create_topic, send
from webhook import HANG_UP, SECRET, Receiver

import flink_isca.cli.notify as notify
from flink_isca import Consumer
from flink_isca.alerts import AlertRecord
from flink_isca.consumer import in_force
from flink_isca.files import folder
from flink_isca.java.process import LOOPBACK, free_port


def alert(id, state="raised", key="eu", type="anomaly", text="cpu is 160", days_ago=0):
    when = datetime.now(UTC) - timedelta(days_ago)
    return AlertRecord(id=id, key=key, type=type, state=state, time=when, text=text)


def write(out, *records):
    with folder.writer(out, ["alerts"]) as add:
        for record in records:
            add(record)
    return out


def publish(output, *records):
    send(output.beside("alerts"), [Record(r.to_json().encode(), len(r.key) % 2) for r in records])


@pytest.fixture
def output(topic):
    create_topic((place := topic(0)).beside("alerts"), 2)
    return place


@pytest.fixture
def hook():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(notify, "_FIRST_WAIT", 0.01)


def test_a_folder_is_posted_whole_and_once(tmp_path, hook):
    records = alert("a"), alert("b"), alert("a", "resolved")
    invoke("notify", write(tmp_path, *records), "--webhook", hook.url)
    for record, post in zip(records, hook.posts, strict=True):
        assert json.loads(record.to_json()).items() <= post.items()
    invoke("notify", write(tmp_path, alert("c")), "--webhook", hook.url)
    assert hook.seen[3:] == [("c", "raised")]


def test_each_webhook_has_its_own_place_unless_they_share_a_name(tmp_path, hook):
    write(tmp_path, alert("a"))
    for path, options in itertools.product("12", ([], ["--name", "on-call"])):
        invoke("notify", tmp_path, "--webhook", hook.url + path, *options)
    assert len(hook.posts) == 3


def test_a_key_is_text_to_slack(tmp_path, hook):
    key = "<!channel> <https://example.com|click> *R&D*"
    invoke("notify", write(tmp_path, alert("a", key=key, text=f"on {key}")), "--webhook", hook.url)
    (post,) = hook.posts
    assert post["text"] == "on &lt;!channel&gt; &lt;https://example.com|click&gt; *R&amp;D*"
    assert (post["key"], post["plain_text"], post["mrkdwn"]) == (key, f"on {key}", False)


def test_filters_pass_their_types_and_keys_and_what_concerns_the_whole_input(tmp_path, hook):
    write(
        tmp_path,
        alert("wanted"),
        alert("other key", key="us"),
        alert("other type", type="silent"),
        alert("input", key="", type="input_lost"),
    )
    filters = "--key", "eu", "--type", "anomaly", "--type", "input_lost"
    invoke("notify", tmp_path, "--webhook", hook.url, *filters)
    assert [post["id"] for post in hook.posts] == ["wanted", "input"]
    assert "'anomoly'" in refusal("notify", tmp_path, "--webhook", hook.url, "--type", "anomoly")


def test_every_refusal_is_tried_again_after_longer_waits_and_never_shows_the_url(
    tmp_path, impatient
):
    refusals = 500, HANG_UP, 404, (302, {"Location": "/login"}), (429, {"Retry-After": "1"})
    with Receiver(*refusals) as hook:
        done = invoke("notify", write(tmp_path, alert("a"), alert("b")), "--webhook", hook.url)
    assert hook.seen == [("a", "raised"), ("b", "raised")]
    waits = [later - earlier for earlier, later in itertools.pairwise(hook.times)]
    assert all(map(operator.ge, waits, (0.01, 0.02, 0.04, 0.08, 1)))
    assert "404 Not Found" in done.stderr
    assert SECRET not in done.output


def test_an_exception_that_quotes_the_url_is_not_shown(tmp_path, hook, impatient, monkeypatch):
    def fail_once(*_, **__):
        monkeypatch.undo()
        raise RuntimeError(hook.url)

    monkeypatch.setattr(requests.Session, "post", fail_once)
    done = invoke("notify", write(tmp_path, alert("a")), "--webhook", hook.url)
    assert (len(hook.posts), SECRET in done.output) == (1, False)


@pytest.mark.parametrize(
    "url", [f"localhost/{SECRET}", f"http://[::1/{SECRET}", f"ftp://localhost/{SECRET}", "http://"]
)
def test_a_bad_url_is_refused_unquoted(tmp_path, url):
    assert "must be a URL" in (said := refusal("notify", write(tmp_path), "--webhook", url))
    assert SECRET not in said


def test_a_wrong_place_is_refused(tmp_path, hook):
    assert SECRET not in refusal("notify", hook.url, "--webhook", hook.url)
    assert "Expected a folder that" in refusal("notify", tmp_path, "--webhook", hook.url)


def test_a_kill_while_the_webhook_is_down_loses_nothing(tmp_path):
    url = f"http://{LOOPBACK}:{(port := free_port())}/hooks/{SECRET}"
    with Background("notify", write(tmp_path, alert("a")), "--webhook", url) as running:
        running.wait_for(lambda: "no connection" in running.output)
        assert "Another `notify`" in refusal("notify", tmp_path, "--webhook", url)
        running.stop(signal.SIGKILL)
        assert SECRET not in running.output
    with Receiver(port=port) as hook:
        invoke("notify", tmp_path, "--webhook", url)
    assert hook.seen == [("a", "raised")]


def test_a_topic_starts_from_the_alerts_in_force_and_then_misses_and_repeats_nothing(output, hook):
    publish(output, alert("over"), alert("a"), alert("over", "resolved"), alert("b"))
    send(output.beside("alerts"), [Record(b"not an alert")])
    hook.may_answer.clear()
    with Background("notify", output, "--webhook", hook.url) as running:
        running.wait_for(lambda: hook.posts)
        running.process.terminate()  # in the middle of a post
        time.sleep(0.2)
        hook.may_answer.set()
        assert running.process.wait(30) == 0
    assert hook.seen == [("a", "raised")]

    meanwhile = alert("b", "resolved"), alert("c", key="jpn"), alert("c", "resolved", key="jpn")
    publish(output, *meanwhile)
    for _ in range(2):
        invoke("notify", output, "--webhook", hook.url, "--bounded")
    expected = [("b", "raised"), *((record.id, record.state) for record in meanwhile)]
    assert sorted(hook.seen[1:], key=lambda seen: seen[0]) == expected


def test_it_waits_for_the_job_to_make_the_topic(topic, hook):
    with Background("notify", output := topic(0), "--webhook", hook.url) as running:
        running.wait_for(lambda: "Waiting for the job" in running.output)
        create_topic(output.beside("alerts"), 1)
        publish(output, alert("a"), alert("a", "resolved"))
        running.wait_for(lambda: len(hook.posts) == 2)


def test_consume_shows_every_record_or_the_alerts_in_force(tmp_path):
    losses = (alert(f"{days} days", key="", type="input_lost", days_ago=days) for days in (8, 6))
    write(tmp_path, alert("a"), alert("b"), alert("a", "resolved"), *losses)
    assert len(invoke("consume", tmp_path, "--alerts").stdout.splitlines()) == 5
    lines = invoke("consume", tmp_path, "--alerts", "--latest").stdout.splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["b", "6 days"]
    assert [record.id for record in Consumer(tmp_path).alerts_in_force()] == ["b", "6 days"]
    assert not in_force([alert("a", "resolved"), alert("a")])
