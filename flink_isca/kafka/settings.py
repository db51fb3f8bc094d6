"""The `[kafka]` settings."""

from typing import Annotated, Literal, get_args

from msgspec import Meta

from flink_isca.declare import Duration, Section

Mechanism = Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"]


class KafkaSettings(Section, frozen=True):
    """How to reach Kafka. A secret is named, never given, so that no plan or log can hold it."""

    security: Annotated[
        Literal["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"],
        Meta(description="Kafka's `security.protocol`."),
    ] = "PLAINTEXT"
    mechanism: Annotated[Mechanism, Meta(description="The SASL mechanism.")] = "PLAIN"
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
        Meta(
            description="Kafka's own client properties, for the job's connectors. Other clients "
            "take only `client.id`, `ssl.key.password` and `ssl.endpoint.identification.algorithm`."
        ),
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
        self._check_properties()

    def _check_properties(self) -> None:
        """The command and the workers have clients of their own, which follow the settings."""
        mechanism = self.properties.get("sasl.mechanism", self.mechanism)
        if mechanism not in get_args(Mechanism):
            raise ValueError(
                f"the SASL mechanism {mechanism} is not supported. Use a listener with "
                f"{', '.join(get_args(Mechanism))} or mutual TLS"
            )
        for name, setting in ("security.protocol", "security"), ("sasl.mechanism", "mechanism"):
            own = getattr(self, setting)
            if (given := self.properties.get(name, own)).upper() != own:
                raise ValueError(
                    f"properties.{name} is {given}, and {setting} is {own}. Set only {setting}"
                )
        if (reset := self.properties.get("auto.offset.reset", "earliest")) != "earliest":
            raise ValueError(
                f"properties.auto.offset.reset is {reset}, and the job always goes on from the "
                "earliest record that is left. Remove it, and choose a first start with --from"
            )

    @property
    def uses_sasl(self) -> bool:
        return self.security.startswith("SASL")
