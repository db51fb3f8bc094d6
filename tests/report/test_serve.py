import contextlib
import json
import os
import re
import socket
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.parse import quote

import pytest
import requests
from browsing import click, settled, texts
from click.testing import CliRunner
from msgspec.structs import replace
from support import PLAIN, Background, Record, create_topic, failure, listening, send, wait_for

from flink_isca.alerts import AlertRecord
from flink_isca.cli import main
from flink_isca.entities.records import EntityRecord
from flink_isca.kafka import client
from flink_isca.publish.messages import Tombstone, output_of
from flink_isca.serve import pulse

TOKEN = "0123456789abcdef"


def get(address, path, **options):
    answer = requests.get(address + path, timeout=30, **options)
    answer.raise_for_status()
    return answer.json()


def send_all(topic, run):
    for output in ("alerts", "summaries"):
        lines = [each.to_json().encode() for each in run if output_of(each) == output]
        send(topic.beside(output), map(Record, lines))


def test_the_api_gives_keys_summaries_and_alerts(serve, story, message):
    odd = ["a/b", "a%2Fb", "/", "", "two\nlines", "日本 ?#&+"]
    address = serve([*story, *(replace(message, key=key) for key in odd)])
    rows = get(address, "api/keys")
    assert [(row["key"], row["status"]) for row in rows] == [
        ("eu", "alert"),
        *((key, "healthy") for key in sorted(odd)),
    ]
    assert get(address, "api/keys?q=B&skip=1&limit=5") == [rows[4]]
    assert requests.get(f"{address}api/keys/eu").text == story[-1].to_json()
    assert [get(address, f"api/keys/{quote(key, safe='')}")["key"] for key in odd] == odd

    newest = {each.id: each for each in story if isinstance(each, AlertRecord)}
    alerts = get(address, "api/alerts")
    assert {each["id"]: (each["state"], each["time"]) for each in alerts} == {
        id_: (each.state, json.loads(each.to_json())["time"]) for id_, each in newest.items()
    }
    in_force = get(address, "api/alerts?state=raised&key=eu")
    assert {each["id"] for each in in_force} == {each.id for each in story[-1].alerts}
    for path, status in {"keys/no": 404, "entities/7": 404, "keys?skip=-1": 400}.items():
        answer = requests.get(f"{address}api/{path}")
        assert (answer.status_code, list(answer.json())) == (status, ["error"])
    for method in ("POST", "PUT", "DELETE"):
        assert requests.request(method, f"{address}api/keys/eu").status_code == 405


def test_an_entitys_persona_is_found_until_it_is_forgotten(serve, publish, opened, message):
    segment, name = message.segments[1], "a/<b>7"
    (
        folder := publish([replace(message, key="all", entity="home", entities=9)]) / "entities"
    ).mkdir()
    record = EntityRecord(name, "all", segment.id, segment.name)
    (folder / "1-0.jsonl").write_text(record.to_json())
    page = opened(address := serve(folder.parent))
    found = get(address, path := f"api/entities/{quote(name, safe='')}")
    assert found == json.loads(record.to_json()) | {"keys": ["all"]}
    assert len(texts(page, ".persona")) == 3
    page.fill("#entity", name)
    page.press("#entity", "Enter")
    assert texts(settled(page), "h2, .persona h3") == [f"home {name}", segment.name]
    (folder / ".2").write_text(EntityRecord(name, "all").to_json())
    (folder / ".2").rename(folder / "2-0.jsonl")
    page.wait_for_selector("text=No home has just this id")
    assert requests.get(address + path).status_code == 404


def test_the_page_follows_a_topic_and_keeps_what_the_reader_is_doing(
    serve, opened, topic, story, message
):
    first = next(at for at, each in enumerate(story) if isinstance(each, AlertRecord))
    page = opened(address := serve(out := topic(partitions=0)))
    page.wait_for_selector("#notices >> text=has no topic")
    create_topic(out, 1), create_topic(out.beside("alerts"), 1)
    page.fill("#search", "e")
    send_all(out, story[:first])
    page.wait_for_selector("#keys tr:has-text('eu') .healthy")
    assert page.evaluate("[document.activeElement.id, document.activeElement.value]") == [
        "search",
        "e",
    ]
    chart = click(page, "#keys a").locator("figure:has-text('Shares') .chart")
    page.evaluate("scrollTo(0, 200)")
    send_all(out, story[first:])
    page.wait_for_selector(f"text={story[-1].events:,} events")
    page.wait_for_selector("#alerts >> text=back to usual")
    assert page.evaluate("scrollY") >= 200
    last = "chart => chart.data[0].x.at(-1)"
    wait_for(lambda: chart.evaluate(last).startswith(f"{story[-1].time:%F %T}"), 30)

    send(out, [Record(b"no summary"), Record(None, key=b"eu")])
    page.wait_for_selector("text=There is no key eu")
    page.wait_for_selector("#notices >> text=Passed over 1 message")

    send_all(out, [message])
    wait_for(lambda: get(address, "api/keys"), 30)
    with client.admin(out, PLAIN) as admin:
        admin.delete_topics([out.name])
        wait_for(lambda: out.name not in admin.list_topics(), 30)
    create_topic(out, 1)
    send_all(out, [replace(message, key="anew")])
    wait_for(lambda: [row["key"] for row in get(address, "api/keys")] == ["anew"], 60)


def test_a_folder_says_when_nothing_comes_and_when_its_input_ended(
    serve, publish, message, monkeypatch
):
    def state():
        return get(address, "api/status")["state"]

    address = serve([replace(message, reason="drift"), replace(message, key="b", reason="drift")])
    assert state() == "live"
    monkeypatch.setattr(pulse, "QUIET_SECONDS", 0.1)
    wait_for(lambda: state() == "quiet", 10)
    publish([Tombstone("b"), message])
    wait_for(lambda: state() == "ended", 10)
    assert [row["key"] for row in get(address, "api/keys")] == ["shop"]


def test_the_command_listens_on_loopback_and_writes_nothing(publish, message):
    files = sorted((out := publish([message])).rglob("*"))
    with Background("serve", out, "--port", 0, env=os.environ | {"FLINK_ISCA_TOKEN": TOKEN}) as run:
        address = run.wait_for(lambda: re.search("http://.*/", run.output))[0]
        assert listening(run.process) == {"127.0.0.1"}
        assert requests.get(address).status_code == 401
        assert get(address, "api/keys", auth=("", TOKEN))[0]["key"] == "shop"
        assert run.stop() == 0
        assert run.output == f"The live page is at {address}\n"
    assert sorted(out.rglob("*")) == files


@pytest.mark.parametrize(
    ("options", "token", "complaint"),
    [
        (["--host", "0.0.0.0"], "", "needs a token"),
        (["--host", "::"], "", "needs a token"),
        (["--host", ""], "", "needs a token"),
        (["--host", "0.0.0.0"], "short", "at least 16 characters"),
        (["--host", "0.0.0.0", "--token-file", os.devnull], TOKEN, "at least 16 characters"),
    ],
)
def test_another_address_is_refused_before_it_is_bound(
    tmp_path, monkeypatch, options, token, complaint
):
    monkeypatch.delattr(socket, "create_server")  # so that a fault here opens no port
    monkeypatch.setattr("flink_isca.cli.serve.interrupt_on_termination", lambda: None)
    arguments = ["serve", str(tmp_path), *options]
    assert complaint in CliRunner().invoke(main, arguments, env={"FLINK_ISCA_TOKEN": token}).stderr


@pytest.mark.parametrize("out", ["-", "nowhere"])
def test_a_place_that_cannot_be_followed_is_refused(out):
    assert "a folder that exists" in failure("serve", out, "--port", 0)


def test_with_a_token_nothing_is_given_without_it(serve, opened, message):
    address = serve([message], token=TOKEN)
    for path in ("", "view?key=shop", "api/keys", "api/keys/shop", "api/status", "scripts/page.js"):
        for wrong in ("", f"Bearer {TOKEN}0", "Bearer", "Basic ?", "Bearer é"):
            assert requests.get(address + path, headers={"Authorization": wrong}).status_code == 401
        assert requests.get(address + path, headers={"Authorization": f"Bearer {TOKEN}"}).ok
    page = opened(address, "#key=shop", http_credentials={"username": "me", "password": TOKEN})
    assert len(texts(page, ".persona")) == 3


def test_without_a_token_only_a_loopback_name_is_answered(serve, message):
    address = serve([message])
    hosts = {"localhost:1": 200, "[::1]:1": 200, "127.0.0.1": 200, "rebound.example:1": 403}
    hosts |= {"localhost.example": 403, "127.0.0.1.example": 403}
    assert {
        host: requests.get(address, headers={"Host": host}).status_code for host in hosts
    } == hosts


def test_another_site_can_link_to_the_page_but_not_read_it(serve, browser, message, tmp_path):
    address = serve([message])
    (tmp_path / "index.html").write_text(f"<a href='{address}'>go</a><iframe src='{address}'>")
    site = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=site.serve_forever, daemon=True).start()
    with site, contextlib.closing(browser.new_page()) as page:
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        attempt = "([url, mode]) => fetch(url, {mode}).then(() => 'got', () => 'refused')"
        for mode in ("cors", "no-cors"):
            assert page.evaluate(attempt, [f"{address}api/keys", mode]) == "refused"
        assert "shop" not in page.frames[1].content()
        page.click("a")
        page.wait_for_selector("#keys >> text=shop")
        site.shutdown()
