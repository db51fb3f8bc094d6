"""The job on Flink."""

import logging

from flink_isca.flink import worker  # first, since numba cannot be imported in a worker without it

__all__ = ["worker"]

# Beside Google's Protobuf types, Beam takes a cloud client for broken, and says so at each import.
logging.getLogger("apache_beam.io.filesystems").setLevel(logging.ERROR)
