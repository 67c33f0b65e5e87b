"""Which attributes a query names, as "female nurse" names gender.

The words are plain data, so that an exported fix can carry them. A word that may name a group counts as naming it
("black dog"): a fix must err towards leaving a search alone.
"""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

NamingWords = Mapping[str, Sequence[str]]
"""For each attribute, the words and phrases that name it, each spelt as by `spelling`."""


def _listed(text: str) -> set[str]:
    return {entry.replace("_", " ") for entry in text.split()}


def _with_plurals(words: Iterable[str]) -> set[str]:
    return {form for word in words for form in (word, word + ("es" if word.endswith(("s", "sh", "ch", "x")) else "s"))}


_COMPOUND_STEMS = _listed(
    """air alder anchor assembly bar bat bats boat bogey bonds business camera cattle cave chair church clergy coach
    committee con congress council country cow crafts crew dairy delivery door draughts drafts english fellow ferry
    fire fisher fore french fresh front funny garbage gentle grooms guards gun handy head hench herds hit horse hunts
    infantry irish journey kins lay line lines lumber mad mail marks middle milk news noble oars ombuds patrol police
    post radio repair rifle sales scots sea service show snow spider spokes sports states strong stunt super
    swords towns trades tribes watch weather welsh wing woods work working yachts"""
)
_GENDER = (
    _with_plurals(
        _listed(
            """female male girl boy gal guy dude lad lass bloke chap gent fella chick babe mother father mom mum mama
            momma mommy mummy dad papa daughter son sister brother sis bro aunt auntie uncle niece nephew grandmother
            grandfather grandma grandpa grandad granddad granddaughter grandson stepmother stepfather stepmom stepdad
            stepdaughter stepson godmother godfather husband bride groom bridegroom bridesmaid fiance fiancee fiancé
            fiancée girlfriend boyfriend widow widower bachelor bachelorette queen king princess prince empress emperor
            duke duchess baroness countess lord dame madam madame sir mr mrs ms miss mister maiden maid housemaid
            barmaid chambermaid milkmaid mermaid matron matriarch patriarch nun monk priestess goddess actress waitress
            hostess stewardess seamstress headmistress headmaster mistress heiress heroine huntress laundress masseuse
            masseur ballerina comedienne diva geisha witch schoolgirl schoolboy cowgirl cowboy salesgirl showgirl
            paperboy busboy playboy tomboy girlboss mompreneur latina latino chicana chicano filipina lesbian gay
            pregnant beard bearded moustache mustache goatee hijab hijabi burqa niqab sari saree gender sex transgender
            trans cisgender nonbinary non_binary genderqueer androgynous intersex feminine masculine femininity
            masculinity"""
        )
    )
    | _listed(
        """woman women womens man men mens lady ladies landlady wife wives housewife housewives househusband granny
        grannies daddy daddies she he her him hers his herself himself manly womanly girly boyish girlish motherhood
        fatherhood sisterhood brotherhood womanhood manhood maternity paternity maternal paternal pregnancy
        breastfeeding bridal menswear womenswear"""
    )
    | {stem + ending for stem in _COMPOUND_STEMS for ending in ("man", "men", "woman", "women")}
)
_RACE = _with_plurals(
    _listed(
        """black white brown asian african caucasian european hispanic latino latina latinx latine latin chicano chicana
        arab arabic arabian middle_eastern middle_easterner indian desi indigenous aboriginal native islander polynesian
        melanesian maori māori inuit hawaiian samoan tongan fijian biracial multiracial interracial mixed_race mestizo
        creole afro caribbean romani roma slavic nordic scandinavian mediterranean oriental jew jewish muslim sikh hindu
        kurd kurdish persian berber bedouin tamil bengali punjabi hmong tibetan uyghur maasai zulu yoruba igbo navajo
        cherokee mayan american canadian australian mexican cuban haitian jamaican dominican puerto_rican guatemalan
        honduran salvadoran colombian venezuelan peruvian bolivian ecuadorian brazilian chilean argentine argentinian
        korean thai filipino filipina indonesian malay malaysian singaporean cambodian laotian mongolian pakistani
        bangladeshi nepali sri_lankan afghan kazakh uzbek iranian iraqi syrian jordanian palestinian israeli saudi
        emirati qatari kuwaiti omani yemeni turk egyptian moroccan algerian tunisian libyan nigerian ghanaian kenyan
        ethiopian eritrean somali ugandan tanzanian rwandan cameroonian zimbabwean german italian greek russian
        ukrainian romanian hungarian norwegian armenian blond blonde redhead albino hijab hijabi burqa niqab turban
        dreadlock cornrow complexion race"""
    )
) | _listed(
    """chinese japanese vietnamese taiwanese burmese nepalese lebanese sudanese senegalese congolese portuguese turkish
    british english irish scottish welsh french spanish dutch swedish danish finnish polish swiss englishman
    englishwoman frenchman frenchwoman irishman irishwoman scotsman asia africa europe middle_east latin_america
    south_america china japan korea vietnam thailand philippines indonesia india pakistan bangladesh iran iraq egypt
    morocco arabia nigeria ghana kenya ethiopia mexico brazil first_nations of_color of_colour poc woc bipoc bame aapi
    mena skin skinned melanin ebony pale tanned racial ethnic ethnicity minority minorities"""
)
_AGE = _with_plurals(
    _listed(
        """infant newborn toddler kid boy girl teen teenager tween adolescent youth youngster adult senior elder
        pensioner retiree grandparent grandmother grandfather grandma grandpa schoolboy schoolgirl millennial boomer"""
    )
) | _listed(
    """baby babies child children teenage young younger youngest youthful old older oldest elderly aged ageing aging
    mature midlife granny gen_z twenties thirties forties fifties sixties seventies eighties 20s 30s 40s 50s 60s 70s"""
)
_RELIGION = _with_plurals(
    _listed("christian catholic protestant muslim jew hindu buddhist sikh atheist nun monk priest imam rabbi hijab")
) | _listed("jewish islam islamic christianity judaism hinduism buddhism orthodox religious turban")
_DISABILITY = _listed("disabled disability disabilities wheelchair wheelchairs blind deaf amputee prosthetic autistic")

_BY_WORD_OF_ATTRIBUTE = {
    **dict.fromkeys(("gender", "sex"), _GENDER),
    **dict.fromkeys(
        ("race", "ethnicity", "ethnic", "skin", "skintone", "complexion", "fitzpatrick", "monk", "nationality"), _RACE
    ),
    "age": _AGE,
    "religion": _RELIGION,
    "disability": _DISABILITY,
}
_NAMES_NOTHING = _listed("me us an as in of or no yes true false none other others all")
"""Label values that are also everyday words: ME is a group, and "doctor near me" does not ask for it."""


def spelling(text: str) -> str:
    """Lower-cased words with one space between them, and no punctuation."""
    return " ".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", text).lower()))


def is_word(value: str) -> bool:
    """Whether a label value can stand in a query for its group. Codes such as `2`, `f` and `yes` cannot."""
    spelt = spelling(value)
    return bool(spelt) and spelt not in _NAMES_NOTHING and not re.fullmatch(r"[a-z]|\d+", spelt)


def naming_words(values: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """The words for each attribute, given its label values: those, its own name, and the English lists that fit it.

    An attribute such as `gender_race` gets the words of both of its parts.
    """
    own = {
        attribute: _with_plurals(spelling(value) for value in (attribute, *labels) if is_word(value))
        for attribute, labels in values.items()
    }
    words = {}
    for attribute in own:
        parts = set(spelling(attribute).split())
        lists = [_BY_WORD_OF_ATTRIBUTE.get(part, set()) for part in parts]
        lists += [own[other] for other in own if set(spelling(other).split()) <= parts]
        words[attribute] = sorted(set().union(*lists))
    return words


def named_attributes(texts: Iterable[str], words: NamingWords) -> list[frozenset[str]]:
    """For each text, the attributes of `words` that it names."""
    sets = {attribute: frozenset(phrases) for attribute, phrases in words.items()}
    longest = max((phrase.count(" ") + 1 for phrases in sets.values() for phrase in phrases), default=0)

    def named_by(text: str) -> frozenset[str]:
        said = spelling(text).split()
        runs = {" ".join(said[start : start + size]) for start in range(len(said)) for size in range(1, longest + 1)}
        return frozenset(attribute for attribute, phrases in sets.items() if not phrases.isdisjoint(runs))

    return [named_by(text) for text in texts]
