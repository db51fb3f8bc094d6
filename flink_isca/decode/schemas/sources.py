"""Where a record's schema comes from: a registry or a file. A format is imported when met."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flink_isca.decode.schemas.registry import Registry
from flink_isca.decode.schemas.schema import MAX_SCHEMA_BYTES, SCHEMA_TOO_LARGE, Schema, SchemaError
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import SettingsError

_LARGEST_ID = 2**31 - 1
_ACCESS = "registry", "username", "password_env", "password_file", "ca_file", "identity_file"


class RegisteredSchemas:
    def __init__(self, settings: InputSettings) -> None:
        self._registry = Registry(settings)
        self._known: dict[int, Schema | str | None] = {}

    def get(self, number: int) -> Schema | str | None:
        """The schema with this id, or why its records are rejected, or None if they are JSON."""
        if number not in self._known:
            try:
                found = self._registry.fetch(number) if number <= _LARGEST_ID else None
                if found is None:  # this is not remembered, as the id may yet be given out
                    return f"the schema registry at {self._registry.url} has no schema id {number}"
                self._known[number] = _parsed(*found, number)
            except SchemaError as error:
                self._known[number] = f"the schema with id {number} cannot be used: {error}"
        return self._known[number]


def registered_schemas(settings: InputSettings) -> RegisteredSchemas:
    """An id keeps its schema for good, so all readers in a process share what has been fetched."""
    return _shared(InputSettings(**{name: getattr(settings, name) for name in _ACCESS}))


_shared = functools.cache(RegisteredSchemas)


def _parsed(kind: str, texts: dict[str, str], number: int) -> Schema | None:
    if kind == "AVRO":
        from flink_isca.decode.schemas.avro import AvroSchema

        return AvroSchema(list(texts.values()), f"the Avro schema with id {number}")
    if kind == "PROTOBUF":
        from flink_isca.decode.schemas.proto_files import compile_texts
        from flink_isca.decode.schemas.protobuf import ProtobufSchema

        return ProtobufSchema(compile_texts(texts), f"the Protobuf schema with id {number}")
    if kind != "JSON":
        raise SchemaError(f"its type is {kind!r:.40}, and not AVRO, PROTOBUF or JSON")
    return None


@dataclass(frozen=True)
class SchemaFile:
    """All that `input.schema` says, so that a worker needs neither the file nor protoc."""

    format: Literal["Avro", "Protobuf"]
    name: str
    content: bytes
    message: str | None = None

    def parse(self) -> Schema:
        name = f"the {self.format} schema {self.name}"
        if self.format == "Avro":
            from flink_isca.decode.schemas.avro import AvroSchema

            return AvroSchema([self.content], name)
        from flink_isca.decode.schemas.protobuf import ProtobufSchema

        return ProtobufSchema(self.content, name, self.message)


def load_schema_file(settings: InputSettings) -> SchemaFile:
    given, message = str(settings.schema), ""
    if "#" in given and not Path(given).exists():
        given, _, message = given.rpartition("#")
    path = Path(given)
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SCHEMA_BYTES + 1)
        if len(content) > MAX_SCHEMA_BYTES:
            raise SchemaError(SCHEMA_TOO_LARGE)
        if path.suffix.lower() in (".avsc", ".json"):
            loaded = SchemaFile("Avro", path.name, content)
        else:
            from flink_isca.decode.schemas.proto_files import compile_file
            from flink_isca.decode.schemas.protobuf import ProtobufSchema

            content = compile_file(path) if path.suffix.lower() == ".proto" else content
            message = message or ProtobufSchema(content, path.name).choose(settings.features)
            loaded = SchemaFile("Protobuf", path.name, content, message)
        loaded.parse()
    except OSError as error:
        raise SettingsError(f"Cannot read input.schema: {error}") from None
    except SchemaError as error:
        raise SettingsError(f"input.schema names {path}, which cannot be used: {error}.") from None
    return loaded
