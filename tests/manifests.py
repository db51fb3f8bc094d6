"""What deploy/ and docker/compose.yaml hold. Each call reads anew, so a caller may change it."""

from pathlib import Path

from ruamel.yaml import YAML

DEPLOY = Path(__file__).parents[1] / "deploy"


def manifests(*kinds):
    """The jobs, topics, users and so on of these kinds, in their files' order."""
    files = (YAML(typ="safe").load(DEPLOY / name) for name in ("jobs.yaml", "topics.yaml"))
    return [item for file in files for item in file["items"] if item["kind"] in kinds]


def compose_service(name):
    return YAML(typ="safe").load(DEPLOY.parent / "docker" / "compose.yaml")["services"][name]


def flink_properties(service):
    return YAML(typ="safe").load(service["environment"]["FLINK_PROPERTIES"])
