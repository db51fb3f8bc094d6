"""A password is named in the settings, and read only by the process that uses it."""

import os
from pathlib import Path
from typing import Protocol

from flink_isca.errors import SettingsError


class Login(Protocol):
    @property
    def password_env(self) -> str | None: ...

    @property
    def password_file(self) -> str | None: ...


def password(settings: Login, section: str) -> str:
    if settings.password_file is None:
        if not (secret := os.environ.get(settings.password_env or "")):
            raise SettingsError(
                f"{section}.password_env names {settings.password_env}, which is unset."
            )
        return secret
    try:
        return Path(settings.password_file).read_text().rstrip("\r\n")
    except OSError as error:
        raise SettingsError(f"Cannot read {section}.password_file: {error}") from None
