"""The manifests in deploy/ fit the job and each other."""

import re
import tomllib

import pytest
from manifests import DEPLOY, compose_service, flink_properties, manifests

from flink_isca.kafka.topic import locate
from flink_isca.publish.messages import OUTPUTS
from flink_isca.settings import load


@pytest.mark.parametrize("job", manifests("FlinkDeployment"), ids=lambda j: j["metadata"]["name"])
def test_each_output_has_its_topic_and_may_be_written(job):
    arguments = job["spec"]["job"]["args"]
    output = locate(arguments[arguments.index("--output") + 1])
    topics = {topic["metadata"]["name"]: topic["spec"] for topic in manifests("KafkaTopic")}
    user, _ = manifests("KafkaUser")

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


@pytest.mark.parametrize("job", manifests("FlinkDeployment"), ids=lambda j: j["metadata"]["name"])
def test_the_job_names_what_the_image_holds(job):
    project = tomllib.loads((DEPLOY.parent / "pyproject.toml").read_text())["project"]
    image, spec = (DEPLOY.parent / "docker" / "Dockerfile").read_text(), job["spec"]
    flink = re.search(r"(?:flink:|FLINK\w*=)((\d+)\.(\d+)\.\d+)", image)
    assert spec["image"] == f"flink-isca:{project['version']}"
    assert spec["flinkVersion"] == f"v{flink[2]}_{flink[3]}"
    assert spec["job"]["jarURI"] == f"local:///opt/flink/opt/flink-python-{flink[1]}.jar"


def test_the_job_logs_in_with_what_strimzi_makes():
    (config_map,), (user, _) = manifests("ConfigMap"), manifests("KafkaUser")
    kafka = load(overrides=tomllib.loads(config_map["data"]["job.toml"])).kafka
    name, cluster = user["metadata"]["name"], user["metadata"]["labels"]["strimzi.io/cluster"]
    assert (kafka.username, kafka.mechanism.lower()) == (
        name,
        user["spec"]["authentication"]["type"],
    )
    for job in manifests("FlinkDeployment"):
        pod = job["spec"]["podTemplate"]["spec"]
        mounts = {each["name"]: each["mountPath"] for each in pod["containers"][0]["volumeMounts"]}
        files = {
            f"{mounts[volume['name']]}/{item['path']}": (source["secret"]["name"], item["key"])
            for volume in pod["volumes"]
            for source in volume.get("projected", {}).get("sources", ())
            for item in source["secret"]["items"]
        }
        assert files[kafka.password_file] == (name, "password")
        assert files[kafka.ca_file] == (f"{cluster}-cluster-ca-cert", "ca.crt")
        topics = (locate(word) for word in job["spec"]["job"]["args"] if "://" in word)
        assert {topic.servers for topic in topics} == {f"{cluster}-kafka-bootstrap:9093"}


def test_only_the_metrics_are_open_to_other_pods():
    (policy,) = manifests("NetworkPolicy")
    for job in manifests("FlinkDeployment"):
        labels = job["spec"]["podTemplate"]["metadata"]["labels"]
        assert policy["spec"]["podSelector"] == {"matchLabels": labels}
        port = int(job["spec"]["flinkConfiguration"]["metrics.reporter.prom.port"])
        open_to_all = [rule for rule in policy["spec"]["ingress"] if "from" not in rule]
        assert open_to_all == [{"ports": [{"port": port}]}]


def test_each_task_manager_has_the_direct_memory_that_the_guide_asks_for():
    option, guide = "taskmanager.memory.task.off-heap.size", DEPLOY.parent / "docs/guide/deploy.md"
    size = re.search(f"`{option}: (\\w+)`", guide.read_text())[1]
    assert flink_properties(compose_service("taskmanager"))[option] == size
    for job in manifests("FlinkDeployment"):
        assert job["spec"]["flinkConfiguration"][option] == size
