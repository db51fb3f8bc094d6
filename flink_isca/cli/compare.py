from flink_isca.cli.replay import compare

__all__ = ["compare"]
