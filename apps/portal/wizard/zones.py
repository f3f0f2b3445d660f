from functools import cache
from zoneinfo import available_timezones

from django import forms


@cache
def _zones() -> list[tuple[str, str]]:
    names = sorted(available_timezones() - {"UTC", "localtime", "Factory"})
    return [(name, name.replace("_", " ")) for name in ("UTC", *names)]


def zone_field(label: str = "Time zone", help_text: str = "") -> forms.ChoiceField:
    return forms.ChoiceField(label=label, help_text=help_text, choices=_zones, required=False)
