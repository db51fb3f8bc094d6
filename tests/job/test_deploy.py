"""The manifests in deploy/ fit the job and each other."""

from pathlib import Path

import pytest
from ruamel.yaml import YAML

from flink_isca.kafka.topic import locate
from flink_isca.publish.messages import OUTPUTS

DEPLOY = Path(__file__).parents[2] / "deploy"


def manifests(kind):
    files = (YAML(typ="safe").load(DEPLOY / name) for name in ("jobs.yaml", "topics.yaml"))
    return [item for file in files for item in file["items"] if item["kind"] == kind]


@pytest.mark.parametrize("job", manifests("FlinkDeployment"), ids=lambda j: j["metadata"]["name"])
def test_each_output_has_its_topic_and_may_be_written(job):
    arguments = job["spec"]["job"]["args"]
    output = locate(arguments[arguments.index("--output") + 1])
    topics = {topic["metadata"]["name"]: topic["spec"] for topic in manifests("KafkaTopic")}
    (user,) = manifests("KafkaUser")

    def may_write(name):
        return any(
            name == acl["resource"]["name"]
            or ("patternType" in acl["resource"] and name.startswith(acl["resource"]["name"]))
            for acl in user["spec"]["authorization"]["acls"]
            if acl["resource"]["type"] == "topic" and "Write" in acl["operations"]
        )

    for each in set(OUTPUTS) - {"assignments", "shadow"}:
        compacted = topics[output.beside(each).name]["config"].get("cleanup.policy") == "compact"
        assert compacted == (each in ("summaries", "entities"))
        assert may_write(output.beside(each).name)
    assert not may_write("events")
