"""A page that asks before something that cannot be undone."""

from typing import ClassVar

from django import forms
from django.core.exceptions import ValidationError
from django.http import HttpResponse

from apps.portal.base import Context, SandboxView
from apps.portal.forms import Form


class ConfirmForm(Form):
    def __init__(self, data: object, name: str) -> None:
        super().__init__(data)  # type: ignore[arg-type]
        self.name = name
        if name:
            widget = forms.TextInput({"autocomplete": "off", "spellcheck": "false"})
            self.fields["name"] = forms.CharField(label=f"Type {name} to confirm", widget=widget)

    def clean_name(self) -> str:
        if self.cleaned_data["name"] != self.name.strip():
            raise ValidationError("That is not its name.")
        return self.name


class Confirm(SandboxView):
    template = "confirm"
    button: ClassVar[str] = "Delete"

    def question(self) -> str:
        raise NotImplementedError

    def consequence(self) -> str:
        return "This cannot be undone."

    def refusal(self) -> str:
        """Why it cannot be done, which is shown in place of the button."""
        return ""

    def name_to_type(self) -> str:
        return ""

    def way_back(self) -> str:
        raise NotImplementedError

    def perform(self) -> HttpResponse:
        """Calls the service, whose refusal is shown on the page."""
        raise NotImplementedError

    def context(self) -> Context:
        return {"view": self, "form": ConfirmForm(None, self.name_to_type())}

    def submit(self) -> HttpResponse:
        form = ConfirmForm(self.request.POST, self.name_to_type())
        if form.is_valid():
            with form.reporting():
                return self.perform()
        return self.page(form=form)
