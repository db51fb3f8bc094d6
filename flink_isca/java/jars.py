"""The Kafka connector and broker, fetched once by their Maven coordinates and checked."""

import hashlib
import logging
import os
import tempfile
import tomllib
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Literal

import platformdirs

from flink_isca.errors import SetupError

log = logging.getLogger(__name__)


def jars(purpose: Literal["connector", "broker"]) -> list[Path]:
    pinned = tomllib.loads(resources.files(__package__).joinpath("jars.toml").read_text())
    if purpose == "broker":
        return fetched(pinned["broker"], "the Kafka broker")
    flink = ".".join(metadata.version("apache-flink").split(".")[:2])
    if flink not in pinned["connector"]:
        known = " or ".join(pinned["connector"])
        raise SetupError(f"PyFlink {flink} is installed. Install apache-flink {known}.")
    return fetched(pinned["connector"][flink] | pinned["codecs"], "the Kafka connector")


def fetched(pinned: Mapping[str, str], what: str) -> list[Path]:
    """The jars with these coordinates and checksums."""
    folder = Path(os.environ.get("FLINK_ISCA_JARS") or platformdirs.user_cache_path("flink-isca"))
    paths = {name: folder / "{1}-{2}.jar".format(*name.split(":")) for name in pinned}
    if missing := [name for name, path in paths.items() if not path.exists()]:
        log.info("Downloading %s to %s, once.", what, folder)
        for coordinates in missing:
            _fetch(coordinates, pinned[coordinates], paths[coordinates])
    return list(paths.values())


def _fetch(coordinates: str, sha256: str, target: Path) -> None:
    from jgo.maven import MavenContext

    mirror = os.environ.get("FLINK_ISCA_MAVEN")
    group, name, version = coordinates.split(":")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        # A jar takes its name only once it is whole and checked.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            remotes = {"mirror": mirror.rstrip("/")} if mirror else None
            maven = MavenContext(repo_cache=Path(scratch), remote_repos=remotes, timeout=60)
            jar = maven.project(group, name).at_version(version).artifact().resolve()
            if hashlib.sha256(jar.read_bytes()).hexdigest() != sha256:
                raise ValueError("its checksum is not the one expected")
            jar.replace(target)
    except (OSError, RuntimeError, ValueError) as error:
        raise SetupError(
            f"Cannot download {coordinates}: {error}. Name a Maven mirror in FLINK_ISCA_MAVEN, or "
            f"put {target.name} in a folder and name that in FLINK_ISCA_JARS."
        ) from None
