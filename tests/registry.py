"""A small schema registry that follows Confluent's documented REST API, and writers of records."""

import base64
import collections
import json
import subprocess
import sys
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

from confluent_kafka.schema_registry import Schema, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.type import date_pb2

_TOPIC = SerializationContext("events", MessageField.VALUE)


class LocalRegistry(ThreadingHTTPServer):
    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        # A process remembers each URL's schemas, and a port may be given out again.
        self.url = f"http{'s' * bool(tls)}://127.0.0.1:{self.server_port}/{uuid.uuid4().hex[:6]}"
        self.schemas, self.subjects = [], collections.defaultdict(list)
        self.fetches = collections.Counter()
        self.login = None  # "user:password", if it asks for one
        self.down_for = None  # a path for which it is unavailable
        self.outage = []  # the (status, body) of its next answers; None hangs up

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        """Returns the header of the schema's records."""
        if schema not in self.schemas:
            self.schemas.append(schema)
        if schema not in self.subjects[subject]:
            self.subjects[subject].append(schema)
        return header(self.schemas.index(schema) + 1)

    def answer(self, steps, posted):
        match steps:
            case ["schemas", "ids", number] if 0 < int(number) <= len(self.schemas):
                return 200, self.schemas[int(number) - 1]
            case ["schemas", "ids", _]:
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case ["subjects", subject, "versions"] if posted:
                return 200, {"id": int.from_bytes(self.register(subject, posted))}
            case ["subjects", subject] if posted in self.subjects[subject]:
                return self._version(subject, self.subjects[subject].index(posted) + 1)
            case ["subjects", subject, "versions", n] if int(n) <= len(self.subjects[subject]):
                return self._version(subject, int(n))
            case ["subjects", *_]:
                return 404, {"error_code": 40401, "message": "Subject not found"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def _version(self, subject, version):
        schema = self.subjects[subject][version - 1]
        number = self.schemas.index(schema) + 1
        return 200, schema | {"subject": subject, "version": version, "id": number}

    def avro(self, schema, references=()):
        """Confluent's own serializer, as a function from an event to a record."""
        described = Schema(json.dumps(schema), "AVRO", list(references))
        return self._writer(AvroSerializer(self._client(), described, conf=_BY_TOPIC))

    def json(self, schema):
        return self._writer(JSONSerializer(json.dumps(schema), self._client(), conf=_BY_TOPIC))

    def protobuf(self, kind):
        return self._writer(ProtobufSerializer(kind, self._client(), conf=_BY_TOPIC))

    def _client(self):
        return SchemaRegistryClient({"url": self.url})

    def _writer(self, serializer):
        return lambda event: serializer(event, _TOPIC)


_BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, size = self.server, int(self.headers.get("Content-Length", 0))
        posted = json.loads(self.rfile.read(size)) if size else None
        steps = [unquote(step) for step in urlsplit(self.path).path.split("/")[2:]]
        login = registry.login and f"Basic {base64.b64encode(registry.login.encode()).decode()}"
        if registry.outage:
            answer = registry.outage.pop(0)
        elif "/".join(steps) == registry.down_for:
            answer = 503, ""
        elif login and self.headers.get("Authorization") != login:
            answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            answer = registry.answer(steps, posted)
            registry.fetches["/".join(steps)] += not posted
        if answer:
            body = (answer[1] if isinstance(answer[1], str) else json.dumps(answer[1])).encode()
            self.send_response(answer[0])
            self.send_header("Content-Type", "application/vnd.schemaregistry.v1+json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


def header(number):
    return b"\0" + number.to_bytes(4)


def record(name, **fields):
    """An Avro record's schema."""
    listed = [{"name": field, "type": kind} for field, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


def descriptors(**files):
    """Compile `.proto` texts, by their files' stems. The last is the main one."""
    with tempfile.TemporaryDirectory() as folder:
        for stem, text in files.items():
            Path(folder, main := f"{stem}.proto").write_text(text)
        googles = Path(date_pb2.__file__).parent.parent
        options = ["-I.", f"-Igoogle={googles}", "--include_imports", "-oset", main]
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", *options], cwd=folder, check=True
        )
        return Path(folder, "set").read_bytes()


def message_classes(described):
    """A function from a message's full name to its class."""
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(described).file:
        pool.Add(file)
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
