"""From a file's bytes to its text."""

import os

import chardet

from clipbias.errors import ClipbiasError, UsageError
from clipbias_storage.places import Place

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
# A manifest has too few words to tell code pages apart. These are only named in order to be refused,
_OTHER_SCRIPTS = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")
# and these must all give the same text.
_LATIN = ("cp1252", "cp1250", "cp1254", "cp1257")
_SETTING = "CLIPBIAS_ENCODING"


def as_text(data: bytes) -> str:
    """Raises ValueError if it is not Unicode, and the user has not said which of the code pages that fit it is."""
    candidates = (*_UNICODE, _LATIN[0], *_OTHER_SCRIPTS)
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=candidates, compat_names=False)["encoding"]
    if found is None or found in _UNICODE:
        return data.decode(found or "utf-8-sig")
    if named := os.environ.get(_SETTING):
        try:
            return data.decode(named)
        except LookupError:
            raise UsageError(f"{_SETTING}={named} names no code page. Write one like cp1250.") from None
    if found != _LATIN[0]:
        return data.decode("utf-8-sig")
    if len({data.decode(page, "replace") for page in _LATIN}) > 1:
        raise ValueError
    return data.decode(found)


def read_text(path: Place) -> str:
    try:
        return as_text(path.read_bytes())
    except ValueError:
        raise ClipbiasError(
            f"{path.name} is not in UTF-8 or UTF-16, and its letters depend on the code page that saved it. "
            f"Save it as CSV UTF-8, or name the code page, as in {_SETTING}=cp1252 for Western Europe."
        ) from None
