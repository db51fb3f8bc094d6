"""The cache of compiled code, and what importing costs. Each needs a process of its own."""

import os
import subprocess
import sys

import pytest

CALLER = """
from callee import answer
from flink_isca.compiled import jit

@jit
def ask():
    return answer()

print(ask())
"""
CALLEE = """
from flink_isca.compiled.steps import step

@step
def answer():
    return {}
"""


def python(*arguments, **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    done = subprocess.run(
        [sys.executable, "-B", *arguments],
        env=inherited | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), "compiling" in done.stderr


@pytest.fixture
def program(tmp_path):
    (tmp_path / "callee.py").write_text(CALLEE.format(1))
    (tmp_path / "caller.py").write_text(CALLER)
    return tmp_path / "caller.py"


def test_the_first_compile_is_announced_and_an_edit_to_a_callee_is_noticed(program):
    assert python(program) == ("1", True)
    assert python(program) == ("1", False)
    program.with_name("callee.py").write_text(CALLEE.format(2))
    assert python(program) == ("2", True)


def test_an_install_that_cannot_be_written_uses_the_users_cache_or_none(program, tmp_path):
    # A file in the folder's place stops even root, which permissions would not.
    blocked = program.with_name("__pycache__")
    blocked.touch()
    home = {"HOME": str(tmp_path / "home"), "XDG_CACHE_HOME": str(tmp_path / "home")}
    assert [python(program, **home) for _ in range(2)] == [("1", True), ("1", False)]
    assert python(program, **dict.fromkeys(home, str(blocked))) == ("1", True)


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import flink_isca.model.settings, flink_isca.model.summary", {"numpy", "numba"}),
        ("from flink_isca import ISCA", {"pyflink", "kafka", "sklearn", "pandas"}),
    ],
)
def test_an_import_loads_no_more_than_it_needs(code, absent):
    modules, _ = python("-c", f"import sys; {code}; print(*sys.modules)")
    assert not absent & set(modules.split())
