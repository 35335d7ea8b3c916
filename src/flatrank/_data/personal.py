"""Telling columns that name or reach a person, however few people there are."""

import hashlib
import re
import unicodedata
from functools import cache
from importlib import resources

import numpy as np

from .._core import Floats, is_whole
from .reader import Labels
from .text import FEW_VALUES

NUMBER = re.compile(r"\s*(?:[A-Z]{2}|\+|\()?(?:\d[-() ]{0,2}){9,26}\s*")
# These are told among other words too: an e-mail address, an IBAN, a card's number and a phone's.
CONTACT = re.compile(
    r"[^@\s]@[^@\s.]+\.[^@\s]|\b[A-Z]{2}\d\d ?[A-Z\d]{4}( ?[A-Z\d]){7,26}\b"
    r"|\b\d{4}([- ]?\d{4}){2}[- ]?\d{3,7}\b|\b3\d{3}[- ]\d{6}[- ]\d{5}\b"
    r"|\+\d([-() ]{0,2}\d){8}|\b\d{3}\)?[-. ]\d{3}[-.]\d{4}\b"
)
LONG_NUMBER = 10**8  # those of phones, cards and accounts have at least nine digits
BRACKET = re.compile(r"\s*[1-9]\d*0[01] ?- ?\d+[09]\s*")  # "10000-12500" is no phone number
PEOPLE = (
    "applicant|buyer|client|cust|customer|donor|employee|guest|holder|member|passenger|patient|"
    "payer|person|purchaser|recipient|student|subscriber|tenant|user"
)
# These match the end of a heading, so "CustomerID" is one and "customer_type" is none.
ID_HEADING = re.compile(
    rf"(({PEOPLE}|account|acct|card|loyalty|membership|phone|policy) ?"
    r"(id|key|no|nr|number|ref|reference)|iban|mrn|ssn|passport)$"
)
NAME_HEADING = re.compile(
    rf"({PEOPLE}|first|last|full|given|family|sur|fore|billing|contact) ?name$"
)
VAGUE_HEADING = re.compile(rf"({PEOPLE}|address|(bill|ship|sold) ?to|ordered ?by)( ?code)?$")
CONTACT_HEADING = re.compile(r"(account|acct|card|cell|contact|fax|mobile|phone|tel)( ?num)?$")
THING_HEADING = re.compile(
    r"((article|branch|category|item|product|region|shop|station|store) ?(code|id|key|no|number)"
    r"|ean|sku|upc|zip|(post|postal|zip) ?code)$"
)
INITIALS = re.compile(r"([A-Z]\. ?)+[A-Z][a-z]\D*")
# In Chinese, Japanese and Korean, a family name of one or two signs comes first, with no space.
UNSPACED_NAME = re.compile(r"(?=[\u3040-\ud7a3]{2,5}$)((.).).*")
TITLES = {"mr", "mrs", "ms", "miss", "dr", "prof"}
# A lone word is more often a place or a product as well.
SHARE_OF_FULL_NAMES, SHARE_OF_LONE_NAMES = 0.35, 0.5


def are_personal(field: Labels, heading: object) -> bool:
    """Whether the labels are people's names, addresses, or numbers of phones, cards or accounts."""
    some = field.names[:: 1 + len(field.names) // 1000]
    if field.is_declared or len(some) <= 2:
        return False
    words = " ".join(_words(str(heading)))
    return (
        bool(ID_HEADING.search(words) or NAME_HEADING.search(words))
        or (len(some) > FEW_VALUES and bool(VAGUE_HEADING.search(words)))
        or sum(map(_is_contact, some)) > len(some) / 2
        or sum(map(_name_evidence, some)) > len(some)
    )


def heads_ids(heading: object) -> bool:
    """Whether a column of numbers under it holds people's."""
    return bool(ID_HEADING.search(" ".join(_words(str(heading)))))


def are_contact_numbers(values: Floats, heading: object) -> bool:
    """Whether they are long ones under a heading such as "phone", "card" or "account_number"."""
    is_told = heads_ids(heading) or CONTACT_HEADING.search(" ".join(_words(str(heading))))
    distinct = np.unique(values[~np.isnan(values)]) if is_told else values[:0]
    return len(distinct) > 2 and is_whole(distinct) and bool(np.median(distinct) >= LONG_NUMBER)


def heads_things(heading: object) -> bool:
    """Whether it is such as "product_id" or "zip", under which numbers are codes and no people."""
    return bool(THING_HEADING.search(" ".join(_words(str(heading)))))


def may_head_people(heading: object) -> bool:
    """Whether it is such as "customer", under which numbers may be people's or counts."""
    return bool(VAGUE_HEADING.search(" ".join(_words(str(heading)))))


def digest(label: str) -> str:
    """What is stored in a personal label's place."""
    return "#" + hashlib.sha256(label.encode("utf-8", "surrogatepass")).hexdigest()[:20]


def _is_contact(label: str) -> bool:
    return bool(CONTACT.search(label) or NUMBER.fullmatch(label)) and not BRACKET.fullmatch(label)


def _name_evidence(label: str) -> float:
    """Above 0 for "Ada Lovelace", "LOVELACE, ADA", "A. Lovelace", "Dr King" or "Ada"."""
    words = _words(label[:100].rpartition(",")[2])
    if len(words) == 1 and "," not in label:
        family = UNSPACED_NAME.fullmatch(words[0])
        parts = {*words, *(family.groups() if family else ())}
        return bool(parts & _given_names()) / SHARE_OF_LONE_NAMES
    is_name = 0 < len(words) <= 5 and (words[0] in TITLES or words[0] in _given_names())
    is_name |= len(words) == 2 and words[1] in _given_names()
    is_name |= bool(INITIALS.fullmatch(label[:100]))
    return is_name / SHARE_OF_FULL_NAMES


def _words(text: str) -> list[str]:
    """In lower case, and without accents, other marks, or Latin letters past z."""
    signs = unicodedata.normalize("NFKD", text.lower())
    kept = (c for c in signs if c.isascii() or (c > "\u036f" and unicodedata.category(c)[0] != "M"))
    return re.findall(r"[^\W\d_]+", unicodedata.normalize("NFC", "".join(kept).lower()))


@cache
def _given_names() -> frozenset[str]:
    lines = (resources.files(__package__) / "given_names.txt").read_text("utf-8").splitlines()
    return frozenset(name for line in lines if line[0] != "#" for name in line.split())
