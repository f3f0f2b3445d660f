"""The list of dataflows."""

from django import forms
from django.db.models import Exists, OuterRef, QuerySet

from apps.alerts.cleanup import dataflows_without_subscriber
from apps.dataflows import selectors
from apps.dataflows.filtersets import DataflowFilterSet, tags_in_use
from apps.dataflows.models import Dataflow
from apps.monitoring import sources
from apps.orgs.permissions import Permission
from apps.portal.base import Context
from apps.portal.lists import ListView
from apps.sources.models import Account

_ALWAYS_SHOWN = ("search", "source", "state", "last_run")


class Dataflows(ListView):
    get_needs = (Permission.VIEW_SOURCES,)
    template, section = "flows/list", "dataflows"
    filterset_class = DataflowFilterSet
    page_size = 25

    def listed(self) -> QuerySet[Dataflow]:
        unheard = dataflows_without_subscriber().filter(pk=OuterRef("pk"))
        shown = ("selection__account", "target__dataset", "schedule")
        rows = selectors.dataflows().select_related(None).select_related(*shown)
        return rows.annotate(has_no_subscriber=Exists(unheard))

    def _offer_choices(self) -> None:
        used = Account.objects.filter(pk__in=Dataflow.objects.values("selection__account"))
        accounts = list(used.order_by("name").values_list("public_id", "name", "kind"))
        emails = Dataflow.objects.values_list("created_by__email", flat=True).distinct()
        choices = {
            "source": ("Any source", sorted({(k, sources.label(k)) for *_, k in accounts})),
            "account": ("Any account", [account[:2] for account in accounts]),
            "creator": ("Anyone", [(email, email) for email in sorted(filter(None, emails))]),
        }
        for name, (blank, options) in choices.items():
            # One that the address asks for must show as chosen, even if no dataflow has it.
            if (asked := self.request.GET.get(name)) and asked not in dict(options):
                options.append((asked, asked))
            self.filterset.form.fields[name].widget = forms.Select(choices=[("", blank), *options])

    def _tags(self) -> list[tuple[str, bool]]:
        asked = self.request.GET.getlist("tag")
        tags = (tag for own in (asked, *tags_in_use().values()) for tag in own)
        spellings = {tag.casefold(): tag for tag in tags}
        ticked = set(map(str.casefold, asked))
        return [(tag, folded in ticked) for folded, tag in sorted(spellings.items())]

    def context(self) -> Context:
        self._offer_choices()
        page, form = super().context(), self.filterset.form
        latest = selectors.last_runs(page["rows"])
        others = form.fields.keys() - set(_ALWAYS_SHOWN)
        return page | {
            "rows": [(dataflow, latest.get(dataflow.pk)) for dataflow in page["rows"]],
            "filters": [form[name] for name in _ALWAYS_SHOWN],
            "form": form,
            "tags": self._tags(),
            "uses_more_filters": any(map(self.request.GET.get, others)),
        }
