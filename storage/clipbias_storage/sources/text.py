"""From a file's bytes to its text."""

import chardet

from clipbias.errors import ClipbiasError
from clipbias_storage.places import Place

_READ = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
# A manifest has too few words to tell these from each other, so they are only named in order to be refused.
_REFUSED = ("cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030", "big5")


def as_text(data: bytes) -> str:
    """Raises ValueError if it is not UTF-8, UTF-16 or Windows-1252."""
    found = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_READ + _REFUSED, compat_names=False)
    return data.decode(found["encoding"] if found["encoding"] in _READ else "utf-8-sig")


def read_text(path: Place) -> str:
    try:
        return as_text(path.read_bytes())
    except ValueError:
        raise ClipbiasError(
            f"{path.name} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
        ) from None
