"""The `[kafka]` settings."""

from typing import Annotated, Literal

from msgspec import Meta

from flink_isca.declare import Duration, Section


class KafkaSettings(Section, frozen=True):
    """How to reach Kafka. A secret is named, never given, so that no plan or log can hold it."""

    security: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="Kafka's `security.protocol`."),
    ] = "PLAINTEXT"
    mechanism: Annotated[
        Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"], Meta(description="The SASL mechanism.")
    ] = "PLAIN"
    username: Annotated[str | None, Meta(description="The SASL user.")] = None
    password_env: Annotated[
        str | None, Meta(description="The environment variable that holds the SASL password.")
    ] = None
    password_file: Annotated[
        str | None, Meta(description="The file that holds the SASL password.")
    ] = None
    ca_file: Annotated[
        str | None,
        Meta(description="A PEM file of the authorities to trust, in place of the system's."),
    ] = None
    identity_file: Annotated[
        str | None,
        Meta(description="For mutual TLS: a PEM file with a PKCS#8 key and its certificate."),
    ] = None
    group: Annotated[
        str | None,
        Meta(
            description="The consumer group to which offsets are committed, so that lag can be "
            "watched. Unset: `flink-isca.` and the output's name, with a digest for a folder."
        ),
    ] = None
    transaction_timeout: Annotated[
        Duration,
        Meta(
            description="How long the broker keeps uncommitted output through an outage. It may "
            "not exceed the broker's `transaction.max.timeout.ms`."
        ),
    ] = Duration.parse("15m")
    properties: Annotated[
        dict[str, str],
        Meta(description="Kafka's own client properties, passed on to the job's connectors."),
    ] = {}  # noqa: RUF012 - msgspec copies it

    def __post_init__(self) -> None:
        passwords = [self.password_env, self.password_file]
        if self.uses_sasl and (not self.username or passwords.count(None) != 1):
            raise ValueError("SASL needs username, and either password_env or password_file")
        if self.username and not self.uses_sasl:
            raise ValueError('username is for SASL, so set security = "SASL_SSL" too')
        if not 1 <= self.transaction_timeout < 2**31 / 1000:
            raise ValueError("transaction_timeout must lie between 1s and 24d")
        for name, value in self.properties.items():
            if name.endswith(("password", "jaas.config", ".key", "secret")) and "${" not in value:
                raise ValueError(
                    f"properties.{name} would put a secret in the job's plan. Write "
                    "${env:VARIABLE} or ${dir:/folder:file} in its place"
                )

    @property
    def uses_sasl(self) -> bool:
        return self.security.startswith("SASL")
