from flink_isca.cli.export import assign

__all__ = ["assign"]
