"""Errors that a user can act on. Commands print them without a traceback."""

from importlib import import_module
from types import ModuleType

_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "distributed", "httpx", "httpx2")


class ClipbiasError(Exception):
    """The message names the thing, the cause and the way out."""

    exit_status = 1


class UsageError(ClipbiasError):
    """An argument has a value that can never work."""

    exit_status = 2


def first_line(error: BaseException) -> str:
    """Shorten a library's error for use inside one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]


def require(package: str, extra: str) -> ModuleType:
    try:
        return import_module(package)
    except ImportError:
        raise ClipbiasError(
            f"This needs {package}, from the `{extra}` extra. In the checkout, run: pip install '.[{extra}]'"
        ) from None


def is_io_failure(error: BaseException) -> bool:
    """Whether a disk or a network failed. S3's clients, Dask, Lance and the model hub do not all raise OSError."""
    library = type(error).__module__.partition(".")[0]
    return isinstance(error, OSError) or library in _NETWORK_LIBRARIES or "LanceError(IO)" in str(error)


def is_transient(error: BaseException) -> bool:
    """Whether the same work may succeed in a minute. A missing file or a refused key will not."""
    if isinstance(error, ClipbiasError):
        return error.__cause__ is not None and is_transient(error.__cause__)
    lasting = FileNotFoundError | NotADirectoryError | IsADirectoryError | PermissionError
    return is_io_failure(error) and not isinstance(error, lasting)
