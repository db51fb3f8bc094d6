import os

import pytest
import requests
from support import Background, is_alive, listening

pytestmark = pytest.mark.flink


def test_the_demo_shows_both_regions_and_leaves_no_process_behind(tmp_path):
    (opener := tmp_path / "xdg-open").write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/opened\n')
    opener.chmod(0o700)
    with Background("demo", env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}) as demo:
        demo.wait_for(lambda: "\neu " in demo.output and "\nus " in demo.output)
        address = (tmp_path / "opened").read_text().strip()
        demo.wait_for(lambda: len(requests.get(f"{address}api/keys").json()) == 2)
        demo.wait_for(lambda: requests.get(f"{address}api/status").json()["state"] == "live")
        family = demo.process.children(recursive=True)
        assert sum(process.name() == "java" for process in family) == 2
        assert listening(demo.process) == {"127.0.0.1"}
        assert demo.stop() == 0
        assert "3 clusters" in demo.output
    assert not any(map(is_alive, family))
