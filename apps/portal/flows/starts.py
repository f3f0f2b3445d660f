"""Runs that take more than what is new. Each page explains itself, and asks first."""

from typing import Any, ClassVar

from django import forms
from django.http import HttpResponse

from apps.dataflows.models import Dataflow
from apps.dataflows.runs import start_run
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.dataflows import DataflowView
from apps.portal.forms import Form


def refusals_of(dataflow: Dataflow) -> dict[str, str]:
    """Why each kind of run is not offered, or "" if it is."""
    if dataflow.selection.is_upload:
        why = "Uploads are not kept once they are loaded. Upload the file again."
        return dict.fromkeys(("window", "resync", "reconcile"), why)
    if dataflow.selection.is_stream:
        why = "A stream lands its messages as they arrive, and cannot ask for them again."
        return dict.fromkeys(("window", "resync", "reconcile"), why)
    whole = "Every run of this dataflow replaces all its rows." * dataflow.is_reload
    files = "Only a table can be reconciled." * (not dataflow.selection.is_table)
    return {"window": whole, "resync": "", "reconcile": files or whole}


class Start(DataflowView):
    get_needs = post_needs = (Permission.MANAGE_SOURCES,)
    kind: ClassVar[str]
    form_class: ClassVar[type[Form]] = Form
    asks: ClassVar[dict[str, Any]] = {}

    def context(self) -> Context:
        refusal = refusals_of(self.dataflow)[self.kind]
        return super().context() | {"refusal": refusal, "form": self.form_class()}

    def submit(self) -> HttpResponse:
        form = self.form_class(self.request.POST)
        if form.is_valid() and not refusals_of(self.dataflow)[self.kind]:
            with form.reporting():
                asked = self.asks | form.cleaned_data
                return self.go("run", start_run(self.dataflow, actor=self.actor, **asked))
        return self.page(form=form)


def _time(label: str, hint: str, *, required: bool) -> forms.DateTimeField:
    widget = forms.DateTimeInput({"type": "datetime-local"})
    return forms.DateTimeField(label=label, help_text=hint, required=required, widget=widget)


class WindowForm(Form):
    asked_from = _time("From (UTC)", "", required=True)
    asked_until = _time(
        "Until (UTC)", "The window ends just before this time. Empty means now.", required=False
    )


class RunWindow(Start):
    template, kind, form_class = "flows/window", "window", WindowForm


class Resync(Start):
    template, kind, asks = "flows/resync", "resync", {"is_resync": True}


class Reconcile(Start):
    template, kind, asks = "flows/reconcile", "reconcile", {"is_reconciliation": True}
