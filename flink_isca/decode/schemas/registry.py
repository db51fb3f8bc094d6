"""A client of Confluent's schema registry, which waits for as long as the registry is down."""

import base64
import http.client
import logging
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from http import HTTPStatus

import msgspec

from flink_isca.decode.schemas.schema import (
    MAX_REFERENCES,
    MAX_SCHEMA_BYTES,
    SCHEMA_TOO_LARGE,
    SchemaError,
)
from flink_isca.decode.settings import InputSettings
from flink_isca.errors import SettingsError, SetupError
from flink_isca.passwords import password

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10.0
_FIRST_PAUSE, _LONGEST_PAUSE, _REMINDER_SECONDS = 0.25, 5.0, 60.0
_LONGEST_ANSWER = 3 * MAX_SCHEMA_BYTES  # the schema in it is escaped
_NO_SUCH = 40401, 40402, 40403  # subject, version or schema
_PASSING = HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS
_HANG_UPS = ssl.SSLEOFError, ssl.SSLZeroReturnError, ssl.SSLSyscallError


class _Reference(msgspec.Struct, frozen=True):
    name: str
    subject: str
    version: int


class _Answer(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None  # it is left out for Avro
    references: list[_Reference] | None = None


class _Refusal(msgspec.Struct):
    error_code: int


class _Down(Exception):
    """The registry may answer later."""


class Registry:
    def __init__(self, settings: InputSettings) -> None:
        self.url, self._settings = str(settings.registry).rstrip("/"), settings
        self._versions: dict[str, _Answer] = {}

    def fetch(self, number: int) -> tuple[str, dict[str, str]] | None:
        """A schema's type, and by name the texts that it refers to and then its own.

        None if the registry has no schema with this id.
        """
        if (answer := self._patiently(f"schemas/ids/{number}")) is None:
            return None
        kind, texts = answer.schema_type or "AVRO", dict[str, str]()
        if kind == "JSON":
            return kind, texts  # its records explain themselves
        self._gather(answer, texts, set())
        texts[f"schema-{number}.proto"] = answer.schema
        _check_size(texts)
        return kind, texts

    def _gather(self, answer: _Answer, texts: dict[str, str], seen: set[str]) -> None:
        for reference in answer.references or ():
            if reference.name in seen:
                continue
            seen.add(reference.name)
            if len(seen) > MAX_REFERENCES:
                raise SchemaError(f"it has more than the limit of {MAX_REFERENCES} references")
            subject = urllib.parse.quote(reference.subject, safe="")
            path = f"subjects/{subject}/versions/{reference.version}"
            other = self._versions.get(path) or self._patiently(path)
            # A version that was deleted may still be in use by old records.
            if (other := other or self._patiently(f"{path}?deleted=true")) is None:
                raise SchemaError(
                    f"it refers to version {reference.version} of the subject "
                    f"{reference.subject!r:.200}, which the registry does not have"
                )
            self._versions[path] = other
            self._gather(other, texts, seen)
            texts[reference.name] = other.schema
            _check_size(texts)

    def _patiently(self, path: str) -> _Answer | None:
        pause, told = _FIRST_PAUSE, None
        while True:
            try:
                answer = self._get(path)
                break
            except _Down as cause:
                if told is None or time.monotonic() > told + _REMINDER_SECONDS:
                    told = time.monotonic()
                    log.warning(
                        "The schema registry at %s is not answering (%s). Waiting for it, and "
                        "rejecting no record meanwhile.",
                        self.url,
                        cause,
                    )
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE)
        if told is not None:
            log.warning("The schema registry at %s is answering again.", self.url)
        return answer

    def _get(self, path: str) -> _Answer | None:
        status, body = self._exchange(path)
        if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in _PASSING:
            raise _Down(f"HTTP status {status}")
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            user = self._settings.username
            who = f"the user {user!r}" if user else "a client with no user"
            raise SetupError(
                f"The schema registry at {self.url} denied access to {who} (HTTP status {status}). "
                "Check input.username, its password, and that it may read schemas."
            )
        if status == HTTPStatus.OK and len(body) > _LONGEST_ANSWER:
            raise SchemaError(SCHEMA_TOO_LARGE)
        try:
            if status == HTTPStatus.OK:
                return msgspec.json.decode(body, type=_Answer)
            if msgspec.json.decode(body, type=_Refusal).error_code in _NO_SUCH:
                return None
        except (ValueError, RecursionError):
            # A proxy answers in the registry's place while that is away.
            raise _Down(f"HTTP status {status}, and not as a registry does") from None
        raise SetupError(
            f"{self.url}/{path} gave HTTP status {status}. Check that input.registry is the URL "
            "of a schema registry."
        )

    def _exchange(self, path: str) -> tuple[int, bytes]:
        settings, request = self._settings, urllib.request.Request(f"{self.url}/{path}")
        request.add_header("Accept", "application/vnd.schemaregistry.v1+json, application/json")
        if settings.username:
            login = f"{settings.username}:{password(settings, 'input')}".encode()
            # A redirection must not carry it to another host.
            request.add_unredirected_header(
                "Authorization", f"Basic {base64.b64encode(login).decode()}"
            )
        tls = self._tls() if request.type == "https" else None
        try:
            try:
                response = urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS, context=tls)
            except urllib.error.HTTPError as refusal:
                response = refusal
            with response:
                return response.status, response.read(_LONGEST_ANSWER + 1)
        except (OSError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            if isinstance(cause, ssl.SSLError) and not isinstance(cause, _HANG_UPS):
                raise SetupError(
                    f"TLS with the schema registry at {self.url} failed: {cause}. Check "
                    "input.registry, input.ca_file and input.identity_file."
                ) from None
            raise _Down(f"{cause!s:.200}".strip()) from None

    def _tls(self) -> ssl.SSLContext:
        settings = self._settings
        try:
            context = ssl.create_default_context(cafile=settings.ca_file)
            if settings.identity_file:
                context.load_cert_chain(settings.identity_file, password="")
        except OSError as error:
            raise SettingsError(
                f"Cannot use input.ca_file or input.identity_file as a PEM file: {error}"
            ) from None
        return context


def _check_size(texts: dict[str, str]) -> None:
    if sum(map(len, texts.values())) > MAX_SCHEMA_BYTES:
        raise SchemaError(SCHEMA_TOO_LARGE)
