"""The classes and field groups that every sandbox has, under their XDM identifiers."""

from typing import Any

Node = dict[str, Any]

XDM = "https://ns.adobe.com/xdm/"
RECORD = XDM + "data/record"
TIME_SERIES = XDM + "data/time-series"
PROFILE = XDM + "context/profile"
EVENT = XDM + "context/experienceevent"
IDENTITY_MAP = XDM + "context/identitymap"

_TEXT = {"type": "string"}


def _object(*texts: str, **fields: Node) -> Node:
    return {"type": "object", "properties": dict.fromkeys(texts, _TEXT) | fields}


_IDENTITY = _object(
    "id",
    primary={"type": "boolean"},
    authenticatedState={"type": "string", "enum": ["ambiguous", "authenticated", "loggedOut"]},
)

BEHAVIOURS: dict[str, Node] = {
    RECORD: {"title": "Record", **_object("_id")},
    TIME_SERIES: {
        "title": "Time series",
        **_object("_id", timestamp={"type": "string", "format": "date-time"}, eventType=_TEXT),
    },
}

CLASSES: dict[str, Node] = {
    PROFILE: {
        "title": "XDM Individual Profile",
        "allOf": [{"$ref": RECORD}],
        **_object("personID"),
    },
    EVENT: {
        "title": "XDM ExperienceEvent",
        "allOf": [{"$ref": TIME_SERIES}, {"$ref": IDENTITY_MAP}],
        "required": ["_id", "timestamp"],
        **_object("eventMergeId", "producedBy"),
    },
}

FIELD_GROUPS: dict[str, Node] = {
    IDENTITY_MAP: {
        "title": "Identity map",
        **_object(
            identityMap={
                "type": "object",
                "additionalProperties": {"type": "array", "items": _IDENTITY},
            }
        ),
    },
    XDM + "context/profile-person-details": {
        "title": "Demographic details",
        **_object(
            person=_object(
                name=_object("firstName", "middleName", "lastName", "fullName"),
                birthDate={"type": "string", "format": "date"},
                birthYear={"type": "integer", "minimum": 1, "maximum": 32767},
                gender=_TEXT,
            )
        ),
    },
    XDM + "context/profile-personal-details": {
        "title": "Personal contact details",
        **_object(
            personalEmail=_object("address"),
            mobilePhone=_object("number"),
            homePhone=_object("number"),
            homeAddress=_object(
                "street1", "city", "stateProvince", "postalCode", "country", "countryCode"
            ),
        ),
    },
}

STANDARD = BEHAVIOURS | CLASSES | FIELD_GROUPS


def is_class(reference: str) -> bool:
    return reference in CLASSES or reference.split("/")[-2] == "classes"
