import os
import subprocess
import uuid

import pytest
from support import create_topic

from flink_isca.java.process import free_port
from flink_isca.kafka.broker import local_broker
from flink_isca.kafka.topic import Topic

collect_ignore = ["soak"]  # the second tier, which scripts/soak names

# A test's JVMs do little but start, so they neither optimise nor verify the classes that they load.
os.environ.setdefault(
    "JAVA_TOOL_OPTIONS",
    "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote",
)


def pytest_collection_modifyitems(items):
    """Files that start Flink go first, so that the quick ones fill the gaps at the end."""
    slow = {item.path for item in items if item.get_closest_marker("flink")}
    items.sort(key=lambda item: item.path not in slow)


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """`host:port` of a real Kafka."""
    if os.environ.get("FLINK_ISCA_TEST_BROKER") == "container":
        from testcontainers.kafka import KafkaContainer

        container = KafkaContainer().with_kraft()
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR", "1")
        container.with_env("KAFKA_TRANSACTION_STATE_LOG_MIN_ISR", "1")
        container.with_env("KAFKA_LOG_RETENTION_MS", "-1")
        with container:
            yield container.get_bootstrap_server()
    else:
        with local_broker(tmp_path_factory.mktemp("kafka"), free_port()) as running:
            yield running.servers
            running.process.kill()  # an orderly end takes seconds, for data that nobody will read


@pytest.fixture(scope="session")
def topic(broker):
    """Makes a new topic. With `partitions=0` it only makes up an address."""

    def make(partitions=1, **configs):
        address = Topic(broker, f"t-{uuid.uuid4().hex[:8]}")
        if partitions:
            create_topic(address, partitions, configs)
        return address

    return make


@pytest.fixture
def disk(tmp_path):
    """Mounts a disk in memory, or changes it: `disk("size=1m")`, `disk("ro")`."""
    (place := tmp_path / "disk").mkdir()

    def mount(options):
        options = f"remount,{options}" if place.is_mount() else options
        if subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", place]).returncode:
            pytest.skip("this user may not mount a disk")
        return place

    yield mount
    if place.is_mount():
        subprocess.run(["umount", place], check=True)


@pytest.fixture(scope="module", autouse=True)
def state_home(tmp_path_factory):
    """Where jobs keep their state by default. The tests of a file may share one job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(folder := tmp_path_factory.mktemp("state")))
        yield folder / "flink-isca"
