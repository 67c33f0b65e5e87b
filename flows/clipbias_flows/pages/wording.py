"""Figures as a reader sees them."""


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def points(difference: float | None) -> str:
    """A difference of shares, in percentage points."""
    return "n/a" if difference is None else f"{100 * difference:+.1f}"


def figure(value: float | None, style: str = ".3f") -> str:
    return "n/a" if value is None else format(value, style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def group(attribute: str, value: str) -> str:
    """`female` speaks for itself; `dark` or `3` needs its attribute."""
    return value if attribute in ("gender", "gender_race") else f"{attribute.replace('_', ' ')} {value}"
