"""docker/Dockerfile, built by buildah on a stand-in for its base image, and run as its user.

docs/reference/image.md says how the stand-in differs from the official image.
"""

import contextlib
import hashlib
import os
import re
import shlex
import shutil
import ssl
import subprocess
import tomllib
from pathlib import Path

import platformdirs
import psutil
import pytest
from cluster import FLINK
from manifests import compose_service, flink_properties
from soak.application import S3_PLUGIN
from soak.object_store import BUCKET, ObjectStore
from support import Record, blob_events, is_alive, send_in_every_compression, wait_for
from trial import Trial

from flink_isca.java.jars import fetched
from flink_isca.java.process import LOOPBACK, ProcessLog, child, free_port

pytestmark = [pytest.mark.flink, pytest.mark.skipif(os.geteuid() != 0, reason="needs root")]

ROOT = Path(__file__).parents[2]
DOCKERFILE = ROOT / "docker" / "Dockerfile"
COMPOSE = compose_service("jobmanager")
VERSION = re.search(r"ARG FLINK=(\S+)", DOCKERFILE.read_text())[1]
BASE = f"docker.io/library/flink:{VERSION}-scala_2.12-java17"
STORE = platformdirs.user_cache_path("flink-isca") / "images"
BUILDAH = ["buildah", "--root", STORE / "root", "--runroot", STORE / "run", "--storage-driver=vfs"]
CHROOT = "--isolation=chroot"
PACKAGES = "openjdk-17-jre-headless,ca-certificates"
STAND_IN = """
FROM scratch
COPY system /
COPY --chown=9999:9999 flink /opt/flink
COPY authorities.pem /etc/authorities.pem
ENV FLINK_HOME=/opt/flink PATH=/opt/flink/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
ENV PIP_CERT=/etc/authorities.pem REQUESTS_CA_BUNDLE=/etc/authorities.pem
RUN groupadd --system --gid 9999 flink && useradd --system -d /opt/flink -u 9999 -g flink flink
WORKDIR /opt/flink
USER flink
"""


def buildah(*arguments):
    done = subprocess.run([*BUILDAH, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout.strip()


def make_stand_in(folder):
    """Once, since it takes minutes."""
    recipe = hashlib.sha256(f"{VERSION} {S3_PLUGIN} {PACKAGES} {STAND_IN}".encode()).hexdigest()
    if buildah("images", "--quiet", "--filter", f"label=recipe={recipe}"):
        return
    system = ["--variant=minbase", f"--include={PACKAGES}", "bookworm", folder / "system"]
    subprocess.run(["debootstrap", *system], check=True, capture_output=True)
    shutil.rmtree(folder / "system/var/cache/apt/archives")
    for part in ("bin", "conf", "lib", "opt", "plugins"):
        shutil.copytree(FLINK / part, folder / "flink" / part)
    for script in folder.glob("flink/bin/*.sh"):
        script.chmod(0o755)
    (folder / "flink" / "log").mkdir()
    shutil.copy(*fetched(S3_PLUGIN, "Flink's S3 plugin"), folder / "flink" / "opt")
    shutil.copy(ssl.get_default_verify_paths().cafile, folder / "authorities.pem")
    (folder / "Dockerfile").write_text(STAND_IN)
    buildah("bud", CHROOT, "--pull-never", f"--label=recipe={recipe}", "-t", BASE, folder)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def container(tmp_path_factory):
    make_stand_in(tmp_path_factory.mktemp("stand-in"))
    ignored = f"--ignorefile={DOCKERFILE}.dockerignore"
    buildah("bud", CHROOT, "--pull-never", ignored, "-f", DOCKERFILE, "-t", COMPOSE["image"], ROOT)
    name = buildah("from", "--pull-never", COMPOSE["image"])
    yield name
    buildah("rm", name)
    buildah("rmi", COMPOSE["image"])


def test_the_tag_is_the_packages_version_and_that_of_the_manifests():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for file in (DOCKERFILE, ROOT / "docker" / "compose.yaml", ROOT / "deploy" / "jobs.yaml"):
        assert set(re.findall(r"(?:image:|-t) (flink-isca\S*)", file.read_text())) == {
            f"flink-isca:{version}"
        }


def test_the_image_names_its_cpu_and_its_user_cannot_change_the_package(container):
    checks = "id -u; test -w /opt/isca/lib && echo writable; touch /state/file"
    assert buildah("run", CHROOT, container, "sh", "-c", checks) == "9999"
    cpu = "import numba; print(numba.config.CPU_NAME)"
    assert buildah("run", CHROOT, container, "python", "-c", cpu) in ("x86-64-v3", "neoverse-n1")
    assert "--port" in buildah("run", CHROOT, container, "flink-isca", "serve", "--help")


def test_the_job_runs_from_the_image_with_its_state_in_s3(container, tmp_path):
    with contextlib.ExitStack() as stack:
        store = stack.enter_context(ObjectStore(tmp_path / "s3")).start()
        trial = stack.enter_context(Trial(tmp_path)).start()
        store.await_bucket()
        options = flink_properties(COMPOSE)
        hosts = "jobmanager.rpc.address", "taskmanager.host", "rest.address"
        options |= dict.fromkeys(hosts, LOOPBACK) | store.flink_options
        options |= {"jobmanager.rpc.port": free_port(), "rest.port": free_port()}
        script, *arguments = shlex.split(COMPOSE["command"])
        arguments = [*arguments[: arguments.index("run")], *trial.arguments]
        arguments[arguments.index("--checkpoints") + 1] = f"{BUCKET}/state"

        def start(name, *arguments):
            command = [*BUILDAH, "run", CHROOT, "--hostname=localhost"]  # Flink looks its own up
            command += [
                f"--env={variable}={value}" for variable, value in store.environment.items()
            ]
            command += [container, f"{name}.sh", "start-foreground"]
            command += [*(f"-D{option}={value}" for option, value in options.items()), *arguments]
            log = ProcessLog(tmp_path / f"{name}.log")
            process = psutil.Process(stack.enter_context(child(list(map(str, command)), log)).pid)
            stack.callback(end, process)
            return process

        managers = start(script, *arguments), start("taskmanager")
        trial.sent = blob_events(5000)
        send_in_every_compression(trial.source, list(map(Record, trial.sent)))
        wait_for(lambda: not all(map(is_alive, managers)) or trial.learned(), 600)
        assert all(map(is_alive, managers)), f"see the logs in {tmp_path}"
        trial.verify()
        workers = [p for p in managers[1].children(True) if p.name().startswith("python:")]
        assert {worker.uids().real for worker in workers} == {9999}

    said = "".join(log.read_text() for log in tmp_path.glob("*.log*"))
    assert f"{BUCKET}/state" in said
    assert "Completed checkpoint" in said
    assert "compiling its kernels" not in said
    assert "Downloading the Kafka" not in said


def end(process):
    """buildah gives what it runs a session of its own."""
    for each in process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            each.kill()
