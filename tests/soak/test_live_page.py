"""The live page, open in a browser while its broker and its job come and go."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import chromium, texts, visit
from support import PLAIN
from trial import Embedded, Trial

from flink_isca.serve import pulse
from flink_isca.serve.server import serving

pytestmark = pytest.mark.flink


def test_the_page_tells_a_quiet_input_a_lost_broker_and_a_stopped_job_apart(tmp_path):
    def shows_all_events():
        total = "[...document.querySelectorAll('[data-label=Events]')].reduce"
        total += "((sum, cell) => sum + +cell.textContent.replace(',', ''), 0)"
        page.wait_for_function(f"count => {total} === count", arg=len(trial.sent), timeout=180_000)

    with Trial(tmp_path) as trial, chromium() as browser:
        job = Embedded(trial.start(), random.Random(0))
        address = trial.enter_context(serving(trial.consumer, PLAIN, "out"))
        with visit(browser, address) as page:
            page.set_default_timeout(120_000)
            trial.burst()
            shows_all_events()
            page.wait_for_timeout(1000 * (pulse.QUIET_SECONDS + 5))
            assert texts(page, "#pulse, #notices p") == ["Live"]

            with ThreadPoolExecutor() as pool:
                outage = pool.submit(trial.restart_broker, down=2 * pulse.LOST_SECONDS)
                page.wait_for_selector("#notices >> text=has not answered")
                assert len(texts(page, "#keys tbody tr")) == 8
            outage.result()
            trial.burst()
            shows_all_events()
            page.wait_for_selector("#pulse >> text=Live")

            job.job.stop()
            page.wait_for_selector("#notices >> text=The job has stopped, or is stuck")
            Embedded(trial, random.Random(0))
            trial.burst()
            shows_all_events()
            page.wait_for_selector("#pulse >> text=Live")
