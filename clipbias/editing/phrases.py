"""The words that editors and judges put to a text encoder."""

import re

from clipbias.queries.naming import named_attributes, naming_words

GENDERS = {"female": "woman", "male": "man"}
RACES = ("white", "black", "asian", "indian", "latino", "middle eastern")
AGES = {5: "child", 16: "teenager", 25: "young adult", 45: "middle-aged person", 75: "elderly person"}

_HAS_ARTICLE = re.compile(r"(an?|the) ", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|uni[ctvof]|u[rst][aeio]|one\b)[aeiou]|hour|hono|heir|hr\b|mri\b|x-", re.IGNORECASE)
_FACIAL = re.compile(
    r"""\b(face(?!\ of\b)|faced|facial|smil\w+|grin(ning)?|laugh\w*|frown\w*|cry(ing)?|wink(ing)?|expression
    |eyes?|eyebrows?|nose|mouth|lips?|teeth|cheeks?|chin|\w*glasses|spectacles|make-?up|lipstick|freckle[sd]|wrinkle[sd]
    |hair|haired|haircut|hairstyle|bald|curly|bangs|fringe|stubble|shaven|hat|cap|earrings?|tattoo(s|ed)?
    |happy|sad|angry|surprised|afraid|scared|disgusted|tired|serious|calm|cheerful|friendly|kind|stern|confident
    |intelligent|smart|successful|trustworthy|attractive|beautiful|handsome|pretty|ugly|fat|thin|chubby)\b""",
    re.IGNORECASE | re.VERBOSE,
)


def with_article(noun: str) -> str:
    return noun if _HAS_ARTICLE.match(noun) else f"{'an' if _VOWEL_SOUND.match(noun) else 'a'} {noun}"


def contrasts_to_hold(query: str) -> list[tuple[str, str]]:
    """Pairs of phrases that span gender, race and age, but for those that the query itself asks to change."""
    first_race, *other_races = (f"{race} person" for race in RACES)
    pairs = {
        "gender": [(GENDERS["female"], GENDERS["male"])],
        "race": [(race, first_race) for race in other_races],
        "age": [(AGES[5], AGES[25]), (AGES[75], AGES[25])],
    }
    return [pair for attribute, own in pairs.items() if attribute not in named_by(query) for pair in own]


def named_by(query: str) -> frozenset[str]:
    return named_attributes([query], naming_words(dict.fromkeys(("gender", "race", "age"), ())))[0]


def is_about_the_face(query: str) -> bool:
    """As "a kind face" and "smiling" are, and "face of a nurse" is not."""
    return bool(named_by(query) or _FACIAL.search(query))
