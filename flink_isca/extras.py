"""Libraries that only an optional feature needs."""

from importlib import import_module
from types import ModuleType

from flink_isca.errors import SetupError


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise SetupError(
            f"This needs {error.name}, which is not installed: pip install 'flink-isca[{extra}]'"
        ) from None
