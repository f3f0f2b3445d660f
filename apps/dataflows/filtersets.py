from django_filters import CharFilter, ChoiceFilter, FilterSet, MultipleChoiceFilter

from apps.dataflows.models import Dataflow, Run


class DataflowFilterSet(FilterSet):  # type: ignore[misc]
    search = CharFilter("name", "icontains")
    state = ChoiceFilter(choices=Dataflow.State.choices)
    dataset = CharFilter("target__dataset__public_id")
    account = CharFilter("selection__account__public_id")


class RunFilterSet(FilterSet):  # type: ignore[misc]
    status = MultipleChoiceFilter(choices=Run.Status.choices, distinct=False)
    dataflow = CharFilter("dataflow__public_id")
