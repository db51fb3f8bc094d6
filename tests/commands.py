"""The commands that need no Java, run inside the test's own process."""

import json

from click.testing import CliRunner

from flink_isca.cli import main
from flink_isca.model.summary import Summary
from flink_isca.replay.result import Comparison


def invoke(*arguments, exit_code=0, stdin=None):
    result = CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)
    assert result.exit_code == exit_code, result.output[:3000]
    return result


def refusal(*arguments):
    result = invoke(*arguments, exit_code=1)
    assert not result.stdout
    return result.stderr


def summarize(*arguments, **options):
    lines = invoke("summarize", *arguments, "--json", **options).stdout.splitlines()
    return {summary.key: summary for summary in map(Summary.from_json, lines)}


def replay(*arguments, **options):
    return Comparison.from_json(invoke("replay", *arguments, "--json", **options).stdout)


def sets(**model):
    return [part for name, value in model.items() for part in ("--set", f"model.{name}={value}")]


def write_lines(path, events):
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return path
