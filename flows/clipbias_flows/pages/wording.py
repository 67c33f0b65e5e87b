"""Figures as a reader sees them."""


def percent(share: float | None) -> str:
    if share is None:
        return "n/a"
    return "<0.1%" if 0 < share < 0.0005 else f"{share:.1%}"


def points(difference: float | None) -> str:
    """A difference of shares, in percentage points."""
    return "n/a" if difference is None else f"{100 * difference:+z.1f}"


def figure(value: float | None, style: str = ".3f") -> str:
    return "n/a" if value is None else format(value, style)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def attribute_name(attribute: str) -> str:
    return attribute.replace("gender_race", "gender and race").replace("_", " ")


def group(attribute: str, value: str) -> str:
    return f"{attribute_name(attribute)} “{value}”"
