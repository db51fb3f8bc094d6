"""From `.proto` text to descriptors, by protoc."""

import base64
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from google.protobuf import descriptor_pb2
from google.protobuf.message import DecodeError
from google.type import date_pb2

from flink_isca.decode.schemas.schema import SchemaError
from flink_isca.errors import SetupError

_SAFE_NAME = re.compile(r"(\w[\w.+ -]{0,99}/){0,20}\w[\w.+ -]{0,199}")
_DECIMAL = """syntax = "proto3"; package confluent.type;
message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"""
_OPTIONS = {
    "File": "file",
    "Message": "message",
    "Field": "field",
    "Enum": "enum",
    "EnumValue": "enum_value",
}
_META = """syntax = "proto3"; package confluent; import "google/protobuf/descriptor.proto";
message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
message Meta {
  string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4;
}""" + "".join(
    f"extend google.protobuf.{kind}Options {{ Meta {name}_meta = 1088; }}"
    for kind, name in _OPTIONS.items()
)
# A registry takes these for granted, as it does Google's, and lists no reference to them.
_CONFLUENT = {
    "confluent/meta.proto": _META,
    "confluent/type/decimal.proto": _DECIMAL,
    "confluent/types/decimal.proto": _DECIMAL,
}


def compile_file(path: Path) -> bytes:
    """Its imports are looked for in its own folder, and then in each that lies above."""
    folders = [".", *("../" * (above + 1) for above in range(len(path.resolve().parents) - 1))]
    with tempfile.TemporaryDirectory(prefix="flink-isca-") as scratch:
        return _protoc(
            path.parent, Path(scratch), [*(f"-I{f}" for f in folders), f"./{path.name}"], {}
        )


def compile_texts(texts: Mapping[str, str]) -> bytes:
    """The last is the main file. A registry gives each as text, or as a descriptor in base64."""
    sources, described = {}, descriptor_pb2.FileDescriptorSet()
    for name, text in texts.items():
        if not _SAFE_NAME.fullmatch(name):
            raise SchemaError(f"it refers to {name!r:.200}, which is no relative path of a file")
        try:
            file = descriptor_pb2.FileDescriptorProto.FromString(
                base64.b64decode(text, validate=True)
            )
        except (ValueError, DecodeError):
            sources[name] = text
        else:
            file.name = name
            described.file.append(file)
    with tempfile.TemporaryDirectory(prefix="flink-isca-") as scratch:
        Path(scratch, "given").write_bytes(described.SerializeToString())
        arguments = ["--descriptor_set_in=given", list(texts)[-1]]
        return _protoc(Path(scratch), Path(scratch), arguments, sources)


def _protoc(
    folder: Path, scratch: Path, arguments: Sequence[str], sources: Mapping[str, str]
) -> bytes:
    """In a process of its own, since it writes its complaints straight to standard error."""
    for name, text in (_CONFLUENT | dict(sources)).items():
        (file := scratch / "sources" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, "utf-8", "replace")
    googles = Path(date_pb2.__file__).parent.parent
    command = [sys.executable, "-P", "-m", "grpc_tools.protoc", *arguments]
    command += [f"-I{scratch / 'sources'}", f"-Igoogle={googles}", "--experimental_editions"]
    command += ["--include_imports", f"-o{scratch / 'compiled'}"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if not done.returncode:
        return (scratch / "compiled").read_bytes()
    complaints = [line for line in done.stderr.splitlines() if "warning" not in line.lower()]
    if any(re.search(r"\.proto\b", line) for line in complaints):
        raise SchemaError(f"protoc says: {' '.join(complaints[:3]):.400}")
    # That is no fault of the schema's, so its records must not be rejected.
    raise SetupError(f"protoc, from the package grpcio-tools, failed: {done.stderr[-400:]}")
