"""Reach what a Java library keeps private, where it has no setting for it."""

from typing import Any


def private_field(kind: Any, name: str) -> Any:
    """The `Field` that a Java `Class` declares or inherits, open for any use, or else None."""
    while kind is not None:
        for field in kind.getDeclaredFields():
            if field.getName() == name:
                field.setAccessible(True)
                return field
        kind = kind.getSuperclass()
    return None
