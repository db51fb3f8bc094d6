"""The `[input]` and `[[rules]]` settings."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from flink_isca.declare import Duration, Section

KAFKA_KEY = "@key"
MAX_FEATURES = 4096
MAX_KEY_BYTES = 1024


class InputSettings(Section, frozen=True):
    """Which fields of an event mean what. A nested field has a dotted name."""

    features: Annotated[
        tuple[str, ...],
        Meta(
            max_length=MAX_FEATURES,
            description="The numeric fields to cluster on. For a file the default is the numeric "
            "fields that have no other role.",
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
    time_unit: Annotated[
        Literal["auto", "s", "ms", "us", "ns"],
        Meta(
            description="The unit of a numeric time. `auto` goes by its size, which is right for "
            "every time after March 1973."
        ),
    ] = "auto"
    max_future: Annotated[
        Duration,
        Meta(
            description="Reject an event that is further than this ahead of its record's time "
            "(for a file, of the time of reading), since it would age every cluster."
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
        Meta(description="An `.avsc` or `.proto` file, for records that name no schema."),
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
        if repeated := {name for name in self.features if self.features.count(name) > 1}:
            raise ValueError(f"features names {min(repeated)!r} twice")

    def _check_registry(self) -> None:
        passwords = sum(given is not None for given in (self.password_env, self.password_file))
        if passwords != (self.username is not None):
            raise ValueError("set username together with either password_env or password_file")
        if self.registry is None:
            if self.username or self.ca_file or self.identity_file:
                raise ValueError("username, ca_file and identity_file are for registry, so set it")
            return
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
