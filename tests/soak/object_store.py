"""S3, served by SeaweedFS on loopback."""

import contextlib
import json
import secrets
import signal
import time
import urllib.request

from support import wait_for

from flink_isca.java.process import LOOPBACK, ProcessLog, child, free_port

BUCKET = "s3://isca"


class ObjectStore(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._folder, self._secret = folder, secrets.token_hex(16)
        self._ports = {part: free_port() for part in ("master", "volume", "filer", "s3")}
        self.flink_options = {
            "s3.endpoint": f"http://{LOOPBACK}:{self._ports['s3']}",
            "s3.path.style.access": "true",
            "s3.access-key": "isca",
            "s3.secret-key": self._secret,
            "s3.endpoint.region": "us-east-1",
            "s3.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        }
        self.environment = {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}

    def start(self):
        self._folder.mkdir()
        keys = [{"accessKey": "isca", "secretKey": self._secret}]
        user = {"name": "isca", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (users := self._folder / "users.json").write_text(json.dumps({"identities": [user]}))
        command = ["weed", "server", f"-dir={self._folder}", "-s3", f"-s3.config={users}"]
        command += [f"-ip={LOOPBACK}", f"-ip.bind={LOOPBACK}", "-master.telemetry=false"]
        command += ["-s3.port.iceberg=0", "-volume.max=100", "-master.volumeSizeLimitMB=1024"]
        for part, port in self._ports.items():
            command += [f"-{part}.port={port}", f"-{part}.port.grpc={free_port()}"]
        self._server = self.enter_context(child(command, ProcessLog(self._folder / "weed.log")))
        self.callback(self._server.kill)
        return self

    def await_bucket(self):
        def made():
            with contextlib.suppress(OSError):
                return self._filer("", b"")
            return False

        wait_for(made, 300)

    def delete(self, uri):
        self._filer(f"{uri.removeprefix(BUCKET)}?recursive=true", method="DELETE")

    def freeze(self, seconds):
        self._server.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        self._server.send_signal(signal.SIGCONT)

    def _filer(self, path, data=None, method=None):
        url = f"http://{LOOPBACK}:{self._ports['filer']}/buckets/isca{path or '/'}"
        headers = {"Accept": "application/json", "Content-Type": ""}
        request = urllib.request.Request(url, data, headers, method=method)
        with urllib.request.urlopen(request, timeout=60) as answer:
            return answer.read() or True
