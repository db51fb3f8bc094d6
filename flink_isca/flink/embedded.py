"""A Flink of one JVM inside this command, on loopback, with real Python workers.

It starts while the command makes its imports and checks, so this module imports little.
"""

import contextlib
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from py4j.protocol import Py4JError
from pyflink.java_gateway import get_gateway
from pyflink.util.exceptions import JavaException

from flink_isca.flink.fork_server import fork_server, warm_up_workers
from flink_isca.flink.gateway import own_gateway
from flink_isca.flink.options import job_options
from flink_isca.java.jars import jars
from flink_isca.java.process import LOOPBACK, ProcessLog, find_java, free_port
from flink_isca.settings import Settings

_NETWORK = 128 << 20  # bytes
_BUFFER_SIZES = [1 << power for power in range(20, 11, -1)]  # down to the least that Flink takes
_CLOSE_SECONDS = 5
_MOST_LEARNERS = 4  # unless a parallelism is set


@dataclass(frozen=True)
class EmbeddedFlink:
    options: Mapping[str, str]
    learners: int  # the subtasks of `learn`
    log: ProcessLog
    python: Callable[[], str]  # waits for the program that makes workers
    cluster: Future[Any]  # Java's `MiniCluster`

    @property
    def rest(self) -> str:
        return f"{self.options['rest.address']}:{self.options['rest.bind-port']}"

    def execute(self, environment: Any, name: str) -> Any:
        """As the environment's `execute_async`, which would start a cluster only now."""
        from pyflink.common import JobClient

        flink, cluster = get_gateway().jvm.org.apache.flink, self.cluster.result()
        plan = flink.client.deployment.executors.PipelineExecutorUtils.getStreamGraph(
            environment._generate_stream_graph(True, name),
            environment._j_stream_execution_environment.getConfiguration(),
        )
        plan.serializeUserDefinedInstances()
        job, kind = cluster.submitJob(plan).get().getJobID(), flink.runtime.minicluster
        while cluster.getJobStatus(job).get().name() == "INITIALIZING":
            time.sleep(0.01)
        leave = kind.MiniClusterJobClient.JobFinalizationBehavior.NOTHING
        return JobClient(
            kind.MiniClusterJobClient(job, cluster, plan.getClass().getClassLoader(), leave)
        )


@contextlib.contextmanager
def embedded_flink(
    settings: Settings, reads_topic: bool, writes_topic: bool
) -> Iterator[EmbeddedFlink]:
    find_java()
    chosen, log = settings.flink, ProcessLog()
    parallelism = int(chosen.get("parallelism.default", settings.job.parallelism or 0))
    # With many keys nearly all the work is theirs, and one worker would leave the cores idle.
    learners = parallelism or min(os.cpu_count() or 1, _MOST_LEARNERS)
    options = job_options(settings) | _cluster_options(parallelism or 1)
    options |= network_options(learners) | chosen
    # On files Java handles no single event, so its optimising compiler would only cost time.
    compilers = [] if reads_topic else ["-XX:TieredStopAtLevel=1"]
    connector = jars("connector") if reads_topic or writes_topic else []
    with contextlib.ExitStack() as stack:
        may_fork = sys.platform == "linux"  # macOS's libraries may crash
        python = stack.enter_context(fork_server()) if may_fork else _plain_python
        background = stack.enter_context(ThreadPoolExecutor(1))
        keep_classes = stack.enter_context(own_gateway(log, chosen, compilers, connector))
        cluster = background.submit(_start_cluster, options, learners)
        background.submit(_load_libraries)
        stack.callback(_close, cluster)
        yield (flink := EmbeddedFlink(options, learners, log, python, cluster))
        if flink.log.path:  # Without a job, too few of them would be loaded.
            keep_classes()


def _plain_python() -> str:
    warm_up_workers()  # or each would compile the kernels for itself
    return sys.executable


def _start_cluster(options: Mapping[str, str], parallelism: int) -> Any:
    flink = get_gateway().jvm.org.apache.flink
    configuration = flink.configuration.GlobalConfiguration.loadConfiguration()
    for name, value in options.items():
        configuration.setString(name, value)
    managers = int(options.get("minicluster.number-of-taskmanagers", 1))
    slots = int(options.get("taskmanager.numberOfTaskSlots", math.ceil(parallelism / managers)))
    plan = flink.runtime.minicluster.MiniClusterConfiguration.Builder()
    plan.setConfiguration(configuration).setNumTaskManagers(managers)
    cluster = flink.runtime.minicluster.MiniCluster(plan.setNumSlotsPerTaskManager(slots).build())
    cluster.start()
    return cluster


def _load_libraries() -> None:
    """Or the job's tasks would all wait a second for these."""
    java = get_gateway().jvm
    beam = java.org.apache.beam
    options = beam.sdk.options.PipelineOptionsFactory.create()
    portable = getattr(options, "as")(beam.sdk.options.PortablePipelineOptions._java_lang_class)
    beam.runners.core.construction.PipelineOptionsTranslation.toProto(portable)
    java.org.rocksdb.RocksDB.loadLibrary()


def _close(cluster: Future[Any]) -> None:
    """It deletes its working files, which the user may have put outside the JVM's own folder."""
    if cluster.done() and not cluster.exception():
        with contextlib.suppress(Py4JError, JavaException):
            seconds = get_gateway().jvm.java.util.concurrent.TimeUnit.SECONDS
            cluster.result().closeAsync().get(_CLOSE_SECONDS, seconds)


def _cluster_options(parallelism: int) -> dict[str, str]:
    hosts = ("rest.bind-address", "rest.address", "jobmanager.bind-host", "taskmanager.bind-host")
    return dict.fromkeys(hosts, LOOPBACK) | {
        "rest.bind-port": str(free_port()),
        "parallelism.default": str(parallelism),
        "web.submit.enable": "false",
        "metrics.fetcher.update-interval": "100ms",
        "taskmanager.memory.managed.size": "256m",
        # Python workers take none of it: their share would be a limit that nothing enforces.
        "python.fn-execution.memory.managed": "false",
        "heartbeat.timeout": "5min",  # the parts of one JVM cannot lose each other
        # The command tells an outage from a fault that repeats, which a count cannot.
        "restart-strategy.exponential-delay.attempts-before-reset-backoff": str(2**31 - 1),
    }


def network_options(parallelism: int) -> dict[str, str]:
    """Buffers as large as their number allows.

    One that takes a whole bundle lets a stage go on while the next ends one. But each of the two
    shuffles needs one for every pair of subtasks, and as many again keep them flowing.
    """
    buffers = 2 * (2 * parallelism**2 + 6 * parallelism + 1)
    size = next((size for size in _BUFFER_SIZES if buffers * size <= _NETWORK), _BUFFER_SIZES[-1])
    memory = str(max(_NETWORK, buffers * size))
    return {
        "taskmanager.memory.segment-size": str(size),
        "taskmanager.memory.network.min": memory,
        "taskmanager.memory.network.max": memory,
    }
