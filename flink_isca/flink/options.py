"""The Flink options that the job sets."""

from flink_isca.flink.settings import MAX_PARALLELISM
from flink_isca.settings import Settings

_BUNDLE_SIZE = "python.fn-execution.bundle.size"
_BUNDLE_TIME = "python.fn-execution.bundle.time"
_WAITING_BYTES, _MOST_DELIVERIES = 256 << 20, 2000

# For each Python operator, unless the job's own configuration says otherwise. Short bundles keep
# the latency down.
STAGE = {
    _BUNDLE_SIZE: "250000",
    _BUNDLE_TIME: "400",
    "python.state.cache-size": "128",  # entries of up to 256 KB, by default
    "python.map-state.read-cache-size": "0",
}
TICK_STAGE = {_BUNDLE_SIZE: "1"}


def learn_stage(largest_message: int) -> dict[str, str]:
    """All that a bundle gives may have to wait on the JVM's heap, and each row may give a message.

    A block of entities' profiles takes 1 MB, and by default a thousand would wait to be written.
    """
    rows = min(max(_WAITING_BYTES // largest_message, 1), _MOST_DELIVERIES)
    return STAGE | {_BUNDLE_SIZE: str(rows), "python.map-state.write-cache-size": "1"}


def job_options(settings: Settings) -> dict[str, str]:
    options = {
        # Workers inherit it anyway. Handed over explicitly it is logged, with any password in it.
        "python.systemenv.enabled": "false",
        "execution.runtime-mode": "STREAMING",
        # Each checkpoint ends a bundle, and output shows only then. To end more of them would only
        # store more of the events that wait.
        _BUNDLE_TIME: "1500",
        "state.backend.type": "rocksdb",
        # Most of what is written is gone within seconds, and floats hardly compress.
        "state.backend.rocksdb.compression.per.level": "NO_COMPRESSION",
        "execution.checkpointing.mode": "EXACTLY_ONCE",
        "execution.checkpointing.incremental": "true",
        "execution.checkpointing.interval": f"{int(settings.job.checkpoint_interval * 1000)}ms",
        "execution.checkpointing.min-pause": f"{int(settings.job.checkpoint_interval * 500)}ms",
        "execution.checkpointing.externalized-checkpoint-retention": "RETAIN_ON_CANCELLATION",
        # So `_metadata` is deleted first, and a half-deleted checkpoint cannot pass for whole.
        "execution.checkpointing.cleaner.parallel-mode": "false",
        # On a cluster, a fault that returns at once ends the job within minutes. An outage, whose
        # failures come further apart, is waited out.
        "restart-strategy.type": "exponential-delay",
        "restart-strategy.exponential-delay.max-backoff": "10s",
        "restart-strategy.exponential-delay.reset-backoff-threshold": "50s",
        "restart-strategy.exponential-delay.attempts-before-reset-backoff": "20",
        "pipeline.max-parallelism": str(MAX_PARALLELISM),
        "pipeline.object-reuse": "true",
        "pipeline.auto-watermark-interval": "50ms",
        "table.local-time-zone": "UTC",
        "table.exec.uid.generation": "DISABLED",
    }
    if settings.job.parallelism:
        options["parallelism.default"] = str(settings.job.parallelism)
    return options
