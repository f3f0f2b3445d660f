"""The review step, and a draft's dry run."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.http import HttpResponse

from apps.alerts.models import Rule
from apps.dataflows.drafts import finish_draft, try_draft
from apps.portal.base import Action
from apps.portal.dry_runs import dry_run_context
from apps.portal.wizard.mapping import DraftMappingView
from apps.sources.models import Survey


class ReviewStep(DraftMappingView):
    template, step = "wizard/review", "review"

    def show(self) -> HttpResponse:
        return self.detour() or self._review()

    def edited(self) -> object:
        selection = self.dataflow.selection
        uploads = list(selection.uploads.values_list("pk"))
        return self.dataflow.answers, selection.path, selection.format_settings, uploads

    def _review(self, problem: str = "") -> HttpResponse:
        outcome = self.outcome()
        if "refusal" in outcome:
            return self.go_to("mapping")
        given = self.details.cleaned_data
        schema = self.mapper.build()[0]
        check = self.findings.check
        if not check or not self.findings.covers(schema.document, outcome["rules"]):
            return self.go_to("mapping")
        if check.state != Survey.State.DONE:
            return self.waiting(check)
        if questions := self.questions():
            self.template = "wizard/questions"
            return self.page(questions=questions)
        plan = self.plan(schema, outcome["rules"])
        return self.page(
            **outcome,
            **dry_run_context(self.dataflow, plan, given["error_threshold"]),
            problem=problem,
            details=given,
            dataset=self.details.dataset_for(schema),
            on_change=dict(self.details["on_change"].field.widget.choices)[given["on_change"]],
            alerts=[Rule(rule).label for rule in given.get("alerts", [])],
            upload=self.dataflow.selection.uploads.first(),
            format=self.format,
        )

    def submit(self) -> HttpResponse:
        if self.is_going_back:
            return self.go_to(self.wanted_step)
        if detour := self.detour():
            return detour
        if "waiting" in self.request.POST:
            self.start_check()
            return self.go_to("review")
        if stale := self.refuse_stale():
            return stale
        try:
            schema, rules = self.checked()
            with transaction.atomic():
                # Read afresh, so that a second click finds the draft finished.
                self.dataflow.refresh_from_db()
                self.details.save()
                run = finish_draft(
                    self.dataflow,
                    self.details.dataset_for(schema),
                    rules,
                    findings=self.findings,
                    columns=self.mapper.columns(),
                    actor=self.actor,
                )
        except ValidationError as error:
            self.dataflow.refresh_from_db()
            return self._review(" ".join(error.messages))
        return self.go("run", run)


class TryDraft(DraftMappingView, Action):
    get_needs, step = None, "review"

    def perform(self) -> HttpResponse:
        if detour := self.detour():
            return detour
        schema, rules = self.checked()
        self.findings.settled_format(schema.document, rules)
        try_draft(
            self.dataflow,
            self.plan(schema, rules),
            settings=self.details.settings,
            columns=self.mapper.columns(),
            actor=self.actor,
        )
        return self.back()

    def back(self) -> HttpResponse:
        return self.go_to("review")
