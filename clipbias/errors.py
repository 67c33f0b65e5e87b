"""Errors that a user can act on. Commands print them without a traceback."""

import re
from importlib import import_module
from types import ModuleType

_NETWORK_LIBRARIES = ("botocore", "aiobotocore", "aiohttp", "distributed", "httpx", "httpx2")
_CONTROLS = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """With the characters that a terminal would obey spelt out, as users' text may hold them."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


class ClipbiasError(Exception):
    """The message names the thing, the cause and the way out."""

    exit_status = 1

    def __str__(self) -> str:
        return printable(super().__str__())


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
