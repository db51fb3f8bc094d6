import contextlib
import itertools

import numpy as np
import pytest
from browsing import chromium, visit
from click.testing import CliRunner
from generated import everything, messages, visits
from support import PLAIN

from flink_isca import Consumer
from flink_isca.cli import main
from flink_isca.publish.messages import output_of
from flink_isca.serve.server import serving


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture(scope="session")
def message():
    return messages(visits(300), model={"max_clusters": 6})[-1]


@pytest.fixture(scope="session")
def story():
    """In the key eu, the buyers fall away and come back, and then the hunters fall away."""
    shares = [(5, 3, 2, 0), (5, 0.3, 2, 0), (5, 3, 2, 0), (5, 3, 0.02, 0)]
    counts = [12_000, 4000, 8000, 4000]
    values = np.vstack([visits(count, own) for count, own in zip(counts, shares, strict=True)])
    return everything(values, key="eu", model={"max_clusters": 20})


@pytest.fixture
def publish(tmp_path):
    """Commits messages to the folder `out`, and returns it. Anything but a list is a place."""
    numbers = itertools.count()

    def commit(source):
        if not isinstance(source, list):
            return source
        (out := tmp_path / "out").mkdir(exist_ok=True)
        for output in set(map(output_of, source)):
            lines = [f"{each.to_json()}\n" for each in source if output_of(each) == output]
            (draft := out / output / ".draft").parent.mkdir(exist_ok=True)
            draft.write_text("".join(lines), "utf-8")
            draft.rename(draft.with_name(f"run{next(numbers):03}-0.jsonl"))
        return out

    return commit


@pytest.fixture
def report(tmp_path, publish):
    """Runs the command, and returns the page's path."""

    def build(source, *options):
        arguments = ["report", str(publish(source)), "--output", str(page := tmp_path / "a.html")]
        result = CliRunner().invoke(main, [*arguments, *options], catch_exceptions=False)
        assert (result.exit_code, result.stdout) == (0, ""), result.stderr
        return page

    return build


@pytest.fixture
def stack():
    with contextlib.ExitStack() as entered:
        yield entered


@pytest.fixture
def serve(stack, publish):
    """Starts a server, and returns its address."""

    def start(source, **options):
        return stack.enter_context(serving(Consumer(publish(source)), PLAIN, "out", **options))

    return start


@pytest.fixture
def opened(browser, stack):
    def open_page(place, fragment="", **options):
        address = place if isinstance(place, str) else place.as_uri()
        return stack.enter_context(visit(browser, address, fragment, **options))

    return open_page


@pytest.fixture(params=["report", "serve"])
def either(request):
    """Makes the file, or starts the server."""
    return request.getfixturevalue(request.param)
