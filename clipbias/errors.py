"""Errors that a user can act on. Commands print them without a traceback."""


class ClipbiasError(Exception):
    """The message names the thing, the cause and the way out."""


class UsageError(ClipbiasError):
    """An argument has a value that can never work."""


def first_line(error: BaseException) -> str:
    """Shorten a library's error for use inside one of ours."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
