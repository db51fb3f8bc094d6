"""Keep the classes that a JVM has loaded, so that the next one like it starts much sooner."""

import contextlib
import hashlib
import logging
import os
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import platformdirs
from py4j.protocol import Py4JError

from flink_isca.java.process import find_java, java_version

log = logging.getLogger(__name__)

_KEPT = 4  # archives, of about 120 MB each


class ClassArchive:
    def __init__(self, classpath: str, options: Sequence[str]) -> None:
        files = [Path(name) for name in (find_java(), *classpath.split(os.pathsep))]
        stamps = [(str(file), file.stat().st_mtime_ns) for file in files]
        version = java_version(find_java())
        digest = hashlib.sha256(repr((version, stamps, list(options))).encode()).hexdigest()[:16]
        self._file = platformdirs.user_cache_path("flink-isca") / "classes" / f"{digest}.jsa"
        with contextlib.suppress(OSError):
            self._file.parent.mkdir(parents=True, exist_ok=True)
        is_possible = "sharing" in version  # it builds on the JDK's own archive
        self._is_due = is_possible and os.access(self._file.parent, os.W_OK) and not self._exists
        self.options = ["-Xlog:cds*=off"]
        if self._is_due:
            self.options.append("-XX:+RecordDynamicDumpInfo")
        elif self._exists:
            self.options.append(f"-XX:SharedArchiveFile={self._file}")

    def keep(self, gateway: Any) -> None:
        """Call this once the JVM has done its work."""
        if not self._is_due or self._exists:
            return
        log.info("Keeping Flink's classes, so that it starts sooner. That takes a moment, once.")
        java, draft = gateway.jvm, self._file.with_suffix(f".{uuid.uuid4().hex}")
        with contextlib.suppress(Py4JError, OSError):  # as when the disk is full
            words = gateway.new_array(java.String, 2)
            words[:] = "dynamic_dump", f'"{draft}"'
            arguments, kinds = (gateway.new_array(kind, 1) for kind in (java.Object, java.String))
            arguments[0], kinds[0] = words, words.getClass().getName()
            commands = java.javax.management.ObjectName("com.sun.management:type=DiagnosticCommand")
            server = java.java.lang.management.ManagementFactory.getPlatformMBeanServer()
            server.invoke(commands, "vmCds", arguments, kinds)
            draft.replace(self._file)  # Another job may be writing its own.
            for old in sorted(self._file.parent.iterdir(), key=os.path.getmtime)[:-_KEPT]:
                old.unlink()

    @property
    def _exists(self) -> bool:
        return os.access(self._file, os.R_OK)
