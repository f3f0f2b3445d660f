"""Reduces a column's or a field's name to the words that say what it holds."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

Words = frozenset[str]

# Each meaning, and the other ways in which people write it, without separators.
_SPELLINGS = {
    "first name": "fname firstname givenname forename firstnm",
    "last name": "lname lastname surname familyname lastnm",
    "middle name": "mname middlename",
    "full name": "fullname",
    "email": "mail emailaddress emailaddr",
    "phone": "tel telephone phonenumber phoneno phonenum telephonenumber",
    "mobile phone": "mobile cell cellphone mobilephone mobilenumber msisdn",
    "home phone": "landline homephone",
    "postal code": "zip zipcode postcode postalcode",
    "birth date": "dob birthday birthdate",
    "birth year": "yob birthyear",
    "state": "province stateprovince",
    "street": "street1 streetaddress address1 addr1 addressline1",
    "street 2": "address2 addr2 addressline2",
    "city": "town",
    "gender": "sex",
    "address": "addr",
    "number": "no num nr nbr",
    "id": "identifier",
    "quantity": "qty",
    "amount": "amt",
    "description": "desc descr",
    "customer": "cust",
    "account": "acct",
    "organisation": "org organization",
    "timestamp": "ts datetime",
    "latitude": "lat",
    "longitude": "lon lng",
    "": "of the",
}
_MEANINGS = {
    spelling: meaning.split()
    for meaning, spellings in _SPELLINGS.items()
    for spelling in spellings.split()
}
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+")
_LONGEST_PHRASE = 3


@lru_cache(maxsize=4096)
def split(name: str) -> tuple[str, ...]:
    """`homeZIP_code2` gives home, zip, code and 2."""
    plain = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    return tuple(word.casefold() for word in _WORD.findall(plain))


def squash(names: Iterable[str]) -> str:
    """Without letter case or separators. Digits stay apart, since `1_12` is not `11_2`."""
    words = (word for name in names for word in split(name))
    return "".join(f"{word}." if word.isdigit() else word for word in words)


def meaning(names: Iterable[str]) -> Words:
    found: list[str] = []
    for name in names:
        words = split(name)
        while words:
            phrases = ("".join(words[:length]) for length in range(_LONGEST_PHRASE, 0, -1))
            for length, phrase in zip(range(_LONGEST_PHRASE, 0, -1), phrases, strict=True):
                if phrase in _MEANINGS or length == 1:
                    found += _MEANINGS.get(phrase, [phrase])
                    words = words[length:]
                    break
    return frozenset(found)


def slips(name: str) -> set[str]:
    """Two long names share one of these if a slip of one letter turns one into the other."""
    if len(name) < 6:
        return set()
    return {name} | {name[:at] + name[at + 1 :] for at in range(len(name)) if name[at].isalpha()}
