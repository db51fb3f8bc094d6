"""Compile functions with numba, and keep the machine code on disk."""

import contextlib
import functools
import hashlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
import platformdirs
from numba.core import caching, registry

F = TypeVar("F", bound=Callable[..., Any])

_HERE = Path(__file__).parent
_COMPILES = re.compile(rb"flink_isca\.compiled\S* import .*\b(jit|kernel|step|inlined|opener)\b")
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}


def jit(function: F | None = None, /, **options: Any) -> Any:
    """Compile a function that Python calls. Use it bare, or with numba's options."""
    if function is None:
        return functools.partial(jit, **options)
    dispatcher = numba.njit(**(_OPTIONS | options))(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def kernel(function: F) -> F:
    """Compile a model function that Python calls.

    It may not allocate, which spares it numba's reference counting of every array it touches.
    It lets go of the interpreter, so that another thread can read ahead meanwhile.
    """
    return jit(function, _nrt=False, nogil=True)


@functools.cache
def _fingerprint(package: Path) -> str:
    """Hash a package's compiled sources, this package, and what they are compiled by and for.

    numba watches only a function's own file, so it would miss a change to what that calls.
    """
    cpu = registry.cpu_target.target_context.codegen().magic_tuple()
    digest = hashlib.sha256(repr((numba.__version__, sys.version_info[:2], cpu)).encode())
    for source in (*sorted(_HERE.glob("*.py")), *sorted(package.rglob("*.py"))):
        text = source.read_bytes()
        if source.parent == _HERE or _COMPILES.search(text):
            digest.update(text)
    return digest.hexdigest()[:16]


def _package_of(source: Path) -> Path:
    """Compiled code calls none outside its own top folder, such as `model`, but for this one."""
    return next((top for top in source.parents if top.parent == _HERE.parent), source.parent)


def _cache_folders(source: Path, stamp: str) -> Iterator[Path]:
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(chosen, "flink-isca", stamp)
    yield source.parent / "__pycache__" / stamp
    yield platformdirs.user_cache_path("flink-isca") / "kernels" / stamp


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class _Locator(caching._CacheLocator):
    """Picks the first folder that holds the code already, read-only or not, or else can take it."""

    def __init__(self, function: Any, source: str) -> None:
        self._py_file = source
        self._function = function
        self._stamp = _fingerprint(_package_of(Path(source)))

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator":
        return cls(function, source)

    def get_cache_path(self) -> str:
        source = Path(self._py_file)
        index = f"{source.stem}.{self._function.__qualname__}-*.nbi"
        folders = list(_cache_folders(source, self._stamp))
        usable = (path for path in folders if _holds(path, index) or _is_writable(path))
        return str(next(usable, folders[-1]))

    def get_source_stamp(self) -> str:
        return self._stamp

    def get_disambiguator(self) -> str:
        return str(self._function.__code__.co_firstlineno)


def _holds(folder: Path, pattern: str) -> bool:
    try:
        return any(folder.glob(pattern))
    except OSError:
        return False


class _Cache(caching.FunctionCache):
    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes: Any = (_Locator,)

    def load_overload(self, signature: Any, context: Any) -> Any:
        code = None
        with contextlib.suppress(OSError):
            code = super().load_overload(signature, context)
        if code is None:
            _announce()
        return code

    def save_overload(self, signature: Any, code: Any) -> None:
        # With nowhere to write, each process compiles for itself.
        with contextlib.suppress(OSError):
            super().save_overload(signature, code)


@functools.cache
def _announce() -> None:
    # Not `print`, for which a PyFlink worker has a stand-in that takes other arguments.
    sys.stderr.write(
        "flink-isca: compiling its kernels for this CPU. That takes about 20 seconds, once.\n"
    )
