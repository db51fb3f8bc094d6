"""A topic's address."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from flink_isca.errors import SettingsError

_SERVER = r"(?:[\w.-]+|\[[0-9a-fA-F:]+\])(?::\d{1,5})?"
_ADDRESS = re.compile(rf"kafka://({_SERVER}(?:,{_SERVER})*)/([A-Za-z0-9._-]{{1,230}})")


@dataclass(frozen=True)
class Topic:
    servers: str  # host:port, with commas between several
    name: str

    def __str__(self) -> str:
        return f"kafka://{self.servers}/{self.name}"

    def beside(self, output: str) -> Self:
        """The topic for another output of the job whose summaries come here."""
        return self if output == "summaries" else replace(self, name=f"{self.name}.{output}")


def locate(address: str | Path | Topic) -> Topic | Path:
    """`kafka://host:port/topic` is a topic, and anything without a scheme is a path."""
    if not isinstance(address, str):
        return address
    if "://" not in address:
        return Path(address)
    if "@" in address:
        raise SettingsError("An address may not hold a password. See the [kafka] settings.")
    if not (match := _ADDRESS.fullmatch(address)):
        raise SettingsError(f"Expected kafka://host:port/topic or a path, got {address!r}")
    servers = (s if re.search(r":\d+$", s) else f"{s}:9092" for s in match[1].split(","))
    return Topic(",".join(servers), match[2])
