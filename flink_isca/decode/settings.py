"""The `[input]` and `[[rules]]` settings."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from flink_isca.declare import Duration, Section
from flink_isca.fields import Field, Kind

KAFKA_KEY = "@key"
MAX_FEATURES = 4096  # where each item of an array counts
MAX_KEY_BYTES = 1024
MAX_TEXT = 500  # the characters of a described text that are read

# The settings that list the fields of a kind. `arrays` gives lengths too.
KIND_SETTINGS: dict[Kind, str] = {
    "number": "numbers",
    "flag": "flags",
    "category": "categories",
    "text": "texts",
}
FIELD_LISTS = ("features", "describe", "absent_as_zero", "arrays", *KIND_SETTINGS.values())


class InputSettings(Section, frozen=True, dict=True):
    """Which fields of an event mean what. A nested field has a dotted name."""

    features: Annotated[
        tuple[str, ...],
        Meta(
            max_length=MAX_FEATURES,
            description="The fields to cluster on: numbers, categories and arrays. For a file the "
            "default is those that look like features and have no other role.",
        ),
    ] = ()
    describe: Annotated[
        tuple[str, ...],
        Meta(
            max_length=64,
            description="Fields that shape no cluster, and are reported for each segment.",
        ),
    ] = ()
    key: Annotated[
        str | None,
        Meta(
            description="The field whose values each get their own summary, or `@key` for Kafka's "
            "own key. Without it the whole stream is one key."
        ),
    ] = None
    time: Annotated[
        str | None,
        Meta(
            description="The field with the event's time. Without it a topic uses Kafka's record "
            "time, and in a file nothing decays or ages."
        ),
    ] = None
    id: Annotated[
        str | None,
        Meta(description="The field that names an event, for exemplars and assignments."),
    ] = None
    weight: Annotated[
        str | None,
        Meta(description="The field with the event's weight. An event without it weighs 1."),
    ] = None
    categories: Annotated[
        tuple[str, ...],
        Meta(
            description="Fields to take as categories, such as numeric codes. The kind of a field "
            "that is not declared is settled from the first records."
        ),
    ] = ()
    numbers: Annotated[tuple[str, ...], Meta(description="Fields to take as numbers.")] = ()
    flags: Annotated[
        tuple[str, ...], Meta(description="Fields to take as Booleans, which count as 0 or 1.")
    ] = ()
    arrays: Annotated[
        tuple[Annotated[str, Meta(pattern=r"^.+:[1-9][0-9]{0,8}$")], ...],
        Meta(description="Features that are arrays, each with its length, as in `embedding:384`."),
    ] = ()
    texts: Annotated[
        tuple[str, ...], Meta(description="Described fields to take as free text, such as titles.")
    ] = ()
    absent_as_zero: Annotated[
        tuple[str, ...],
        Meta(description="Numeric fields that are 0 where a producer leaves them out."),
    ] = ()
    time_unit: Annotated[
        Literal["auto", "d", "s", "ms", "us", "ns"],
        Meta(
            description="The unit of a numeric time. `auto` goes by its size, which is right for "
            "every time after March 1973, and reads 20260528 as a date. `d` is days since 1970."
        ),
    ] = "auto"
    time_format: Annotated[
        str | None,
        Meta(
            description='A `strftime` pattern for the time, or "serial" for a spreadsheet\'s count '
            "of days."
        ),
    ] = None
    day_first: Annotated[
        bool | None, Meta(description="Whether 01/02/2024 is the first of February.")
    ] = None
    max_future: Annotated[
        Duration,
        Meta(
            description="Reject an event that is further than this ahead of its record's time "
            "(for a file, of when it was last written)."
        ),
    ] = Duration.parse("1d")
    registry: Annotated[
        str | None,
        Meta(
            description="The URL of the schema registry, for Avro, Protobuf and JSON Schema "
            "records in Confluent's framing."
        ),
    ] = None
    schema: Annotated[
        str | None,
        Meta(
            description="An `.avsc`, `.proto` or descriptor file, for records that name no schema. "
            "Add `#Message` to choose a Protobuf message."
        ),
    ] = None
    username: Annotated[str | None, Meta(description="The registry's user.")] = None
    password_env: Annotated[
        str | None,
        Meta(description="The environment variable that holds the registry's password."),
    ] = None
    password_file: Annotated[
        str | None, Meta(description="The file that holds the registry's password.")
    ] = None
    ca_file: Annotated[
        str | None,
        Meta(
            description="A PEM file of the authorities to trust for the registry, in place of "
            "the system's."
        ),
    ] = None
    identity_file: Annotated[
        str | None,
        Meta(
            description="For mutual TLS with the registry: a PEM file with a PKCS#8 key and its "
            "certificate."
        ),
    ] = None

    def __post_init__(self) -> None:
        self._check_registry()
        self._check_kinds()

    @cached_property
    def clustered(self) -> tuple[Field, ...]:
        return self._fields(self.features)

    @cached_property
    def described(self) -> tuple[Field, ...]:
        return self._fields(self.describe)

    @property
    def declared(self) -> list[Field]:
        """The fields whose kind these settings give. Any other counts as a number."""
        arrays = (array.rpartition(":") for array in self.arrays)
        return [
            *(
                Field(name, kind)
                for kind, of in KIND_SETTINGS.items()
                for name in getattr(self, of)
            ),
            *(Field(name, "array", int(length)) for name, _, length in arrays),
        ]

    def _fields(self, names: tuple[str, ...]) -> tuple[Field, ...]:
        declared = {field.name: field for field in self.declared}
        return tuple(declared.get(name) or Field(name, "number") for name in names)

    def _check_kinds(self) -> None:
        declared = [field.name for field in self.declared]
        for problem, names in (
            ("features names {!r} twice", self.features),
            ("describe names {!r} twice", self.describe),
            ("the kind of {!r} is declared twice", declared),
        ):
            if repeated := [name for name, count in Counter(names).items() if count > 1]:
                raise ValueError(problem.format(min(repeated)))
        if (width := sum(field.length for field in self.clustered)) > MAX_FEATURES:
            raise ValueError(
                f"the features have {width:,} numbers with their arrays' items, and the limit is "
                f"{MAX_FEATURES:,}. Send shorter vectors"
            )
        for field in self.declared:
            if field.kind == "text" and field.name in self.features:
                raise ValueError(
                    f"{field.name!r} is free text, so move it from features to describe"
                )
            if field.kind == "array" and field.name in self.describe:
                raise ValueError(f"{field.name!r} is an array, which cannot be described")
            if field.kind not in ("number", "flag") and field.name in self.absent_as_zero:
                raise ValueError(f"absent_as_zero is for numbers, and {field.name!r} is not one")
        unused = set(self.absent_as_zero) - {*self.features, *self.describe}
        if unused and self.features:
            raise ValueError(f"absent_as_zero names {min(unused)!r}, which is not a feature")

    def _check_registry(self) -> None:
        passwords = sum(given is not None for given in (self.password_env, self.password_file))
        if passwords != (self.username is not None):
            raise ValueError("set username together with either password_env or password_file")
        if self.registry is None:
            if self.username or self.ca_file or self.identity_file:
                raise ValueError("username, ca_file and identity_file are for registry, so set it")
            return
        if self.schema:
            raise ValueError("set registry or schema, since a record's bytes do not tell which")
        url = urlsplit(self.registry)
        if "@" in self.registry:
            raise ValueError(
                "registry would put a secret in the job's plan. Leave the user and the password "
                "out of the URL, and set username and password_env"
            )
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError(
                f"registry is {self.registry!r}, and should be a URL such as https://registry:8081"
            )


class Rule(Section, frozen=True):
    """Weigh or exclude the events whose field meets every condition given."""

    field: Annotated[str, Meta(description="The field to test. It need not be a feature.")]
    one_of: Annotated[
        tuple[str | bool | float, ...], Meta(description="The field has one of these values.")
    ] = ()
    above: Annotated[float | None, Meta(description="The field is greater than this.")] = None
    below: Annotated[float | None, Meta(description="The field is less than this.")] = None
    weight: Annotated[
        float, Meta(ge=0, le=1e6, description="Multiply the event's weight by this.")
    ] = 1.0
    exclude: Annotated[
        bool, Meta(description="Send the event to the rejected output instead of learning it.")
    ] = False

    def __post_init__(self) -> None:
        if not self.one_of and self.above is None and self.below is None:
            raise ValueError(f"the rule on {self.field!r} needs one_of, above or below")
