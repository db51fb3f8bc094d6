"""Three Kafka nodes that ask for TLS with a client certificate, a SCRAM password and ACLs."""

import contextlib
import os
import shutil
import signal
import subprocess

import trustme
from kafka.admin import (
    ACL,
    ACLOperation,
    ACLPermissionType,
    ACLResourcePatternType,
    ResourcePattern,
    ResourceType,
    ScramMechanism,
    UserScramCredentialUpsertion,
)
from support import PLAIN, create_topic, wait_for

from flink_isca.errors import SetupError
from flink_isca.java.jars import jars
from flink_isca.java.process import LOOPBACK, ProcessLog, free_port, jvm
from flink_isca.kafka import client
from flink_isca.kafka.topic import Topic

PASSWORD = "0pen-sesame$4711"
NODES = 1, 2, 3


def issue_secrets(folder, *holders):
    """The password, an authority, and for each holder a PEM file with its key and certificate."""
    folder.mkdir()
    (folder / "password").write_text(PASSWORD + "\n")
    authority = trustme.CA(key_type=trustme.KeyType.RSA)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    for holder in holders:
        issued = authority.issue_cert(LOOPBACK, key_type=trustme.KeyType.RSA)
        to_pkcs8 = ["openssl", "pkcs8", "-topk8", "-nocrypt"]
        key = subprocess.check_output(to_pkcs8, input=issued.private_key_pem.bytes())
        (folder / f"{holder}.pem").write_bytes(key + issued.cert_chain_pems[0].bytes())
    return folder


class Brokers(contextlib.ExitStack):
    """`servers` are the secured listeners. `inside` are those for the nodes and for the test."""

    def __init__(self, folder, secrets):
        super().__init__()
        self._folder, self._secrets, self._running = folder, secrets, {}
        self._addresses = {
            listener: {node: f"{LOOPBACK}:{free_port()}" for node in NODES}
            for listener in ("CLIENT", "INSIDE", "CONTROLLER")
        }
        self.servers = ",".join(self._addresses["CLIENT"].values())
        self.inside = ",".join(self._addresses["INSIDE"].values())

    def start(self):
        self._folder.mkdir()
        for node in NODES:
            lines = (f"{name}={value}\n" for name, value in self._properties(node).items())
            (self._folder / f"{node}.properties").write_text("".join(lines))
        format_ = "kafka.tools.StorageTool", "format", "-t", "A" * 21 + "w", "-c"
        assert self._java(1, *format_).wait() == 0
        for node in NODES[1:]:  # which spares a JVM for each
            shutil.copytree(self._folder / "1", self._folder / str(node))
            identity = f"version=1\nnode.id={node}\ncluster.id={'A' * 21}w\n"
            (self._folder / str(node) / "meta.properties").write_text(identity)
        self.revive()
        return self

    def revive(self):
        for node in set(NODES) - self._running.keys():
            self._running[node] = self._java(node, "kafka.Kafka")

    def kill(self, node):
        self._running.pop(node).kill()

    @contextlib.contextmanager
    def frozen(self):
        for process in self._running.values():
            process.send_signal(signal.SIGSTOP)
        yield
        for process in self._running.values():
            process.send_signal(signal.SIGCONT)

    def await_replicas(self):
        """Wait until all nodes serve, and hold all that they should."""

        def whole():
            with contextlib.suppress(SetupError), self.admin() as admin:
                serving = [b for b in admin.describe_cluster()["brokers"] if not b["is_fenced"]]
                parts = (part for topic in admin.describe_topics() for part in topic["partitions"])
                in_sync = all(len(p["isr_nodes"]) == len(p["replica_nodes"]) for p in parts)
                return len(serving) == len(NODES) and in_sync
            return False

        wait_for(whole, 600)

    def admin(self):
        return client.admin(Topic(self.inside, "any"), PLAIN)

    def apply(self, manifest):
        """Do what Strimzi does with a KafkaTopic or a KafkaUser."""
        name, spec = manifest["metadata"]["name"], manifest["spec"]
        if manifest["kind"] == "KafkaTopic":
            topic = Topic(self.inside, name)
            create_topic(topic, spec["partitions"], spec["config"], replicas=spec["replicas"])
            return
        mechanism = ScramMechanism[spec["authentication"]["type"].upper().replace("-", "_")]
        acls = [
            ACL(f"User:{name}", "*", _named(ACLOperation, each), ACLPermissionType.ALLOW, resource)
            for acl in spec["authorization"]["acls"]
            for resource in [_resource(**acl["resource"])]
            for each in acl["operations"]
        ]
        with self.admin() as admin:
            login = UserScramCredentialUpsertion(name, mechanism, PASSWORD)
            assert admin.alter_user_scram_credentials([login]) == {name: None}
            assert not admin.create_acls(acls)["failed"]

    def _java(self, node, *arguments):
        options = "-Xmx256m", "-XX:+UseSerialGC", "-Dlog4j2.level=WARN"
        options += "-cp", os.pathsep.join(map(str, jars("broker")))
        command = [*options, *arguments, str(self._folder / f"{node}.properties")]
        process = self.enter_context(jvm(command, ProcessLog(self._folder / f"{node}.log")))
        self.callback(process.kill)
        return process

    def _properties(self, node):
        voters = (f"{n}@{address}" for n, address in self._addresses["CONTROLLER"].items())
        listeners = (f"{name}://{addresses[node]}" for name, addresses in self._addresses.items())
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        protocols = "CLIENT:SASL_SSL,INSIDE:PLAINTEXT,CONTROLLER:PLAINTEXT"
        return {
            "process.roles": "broker,controller",
            "node.id": node,
            "log.dirs": self._folder / str(node),
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "inter.broker.listener.name": "INSIDE",
            "listeners": ",".join(listeners),
            "listener.security.protocol.map": protocols,
            "sasl.enabled.mechanisms": "SCRAM-SHA-512",
            "listener.name.client.scram-sha-512.sasl.jaas.config": login,
            "listener.name.client.ssl.client.auth": "required",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": self._secrets / "broker.pem",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self._secrets / "ca.pem",
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            # The defaults, but for a machine whose few cores serve everything.
            "offsets.topic.num.partitions": 3,
            "transaction.state.log.num.partitions": 3,
            "log.cleaner.dedupe.buffer.size": 8 << 20,
            "controller.quorum.fetch.timeout.ms": 5000,
            "metadata.max.idle.interval.ms": 5000,
            "initial.broker.registration.timeout.ms": 600_000,
            "num.network.threads": 1,
            "num.io.threads": 2,
        }


def _resource(type, name="kafka-cluster", patternType="literal"):
    pattern = ACLResourcePatternType["PREFIXED" if patternType == "prefix" else "LITERAL"]
    return ResourcePattern(_named(ResourceType, type), name, pattern)


def _named(kind, name):
    return next(each for each in kind if each.name.replace("_", "") == name.upper())
