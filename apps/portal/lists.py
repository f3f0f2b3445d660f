"""A page that lists rows, with a filter bar and paging."""

from functools import cached_property
from typing import Any, ClassVar

from django.db.models import QuerySet
from django_filters import FilterSet

from apps.monitoring.periods import Period
from apps.portal import paging
from apps.portal.base import Context, SandboxView
from apps.portal.periods import PeriodForm


class ListView(SandboxView):
    """Its template extends portal/list.html, or includes parts/filter_bar.html above #results."""

    filterset_class: ClassVar[type[FilterSet] | None] = None
    # The filters that the bar shows, if not all. Others still apply, and are kept as it changes.
    shown_filters: ClassVar[tuple[str, ...] | None] = None
    # "24h", "7d" or "30d" adds the period picker. `listed` applies `self.period`.
    default_period: ClassVar[str] = ""
    page_size: ClassVar[int] = paging.SIZE

    def listed(self) -> QuerySet[Any]:
        """Before filtering, and ordered as `paging.by_key` needs."""
        raise NotImplementedError

    @cached_property
    def period_form(self) -> PeriodForm:
        return PeriodForm(self.request.GET, self.default_period)

    @property
    def period(self) -> Period:
        return self.period_form.chosen

    @cached_property
    def filterset(self) -> FilterSet:
        assert self.filterset_class
        return self.filterset_class(self.request.GET, self.listed(), request=self.request)

    def found(self) -> QuerySet[Any]:
        if not self.filterset_class:
            return self.listed()
        # A filter that is wrong must not quietly list everything.
        rows: QuerySet[Any] = self.filterset.qs
        return rows if self.filterset.is_valid() else rows.none()

    def filter_bar(self) -> Context:
        filters = list(self.filterset.form) if self.filterset_class else []
        shown = [
            each
            for each in filters
            if self.shown_filters is None or each.name in self.shown_filters
        ]
        query = self.request.GET
        return {
            "filters": shown,
            "kept_filters": [
                (each.name, value)
                for each in filters
                if each not in shown
                for value in query.getlist(each.name)
            ],
            "is_filtered": any(query.get(each.name) for each in filters),
            "filter_problems": [
                f"{each.label}: {problem}"
                for each in (*filters, *(self.period_form if self.default_period else ()))
                for problem in each.errors
            ],
            "period_form": self.period_form if self.default_period else None,
        }

    def context(self) -> Context:
        asked = self.request.GET.get("page", "")
        return self.filter_bar() | paging.by_key(self.found(), asked, self.page_size)
