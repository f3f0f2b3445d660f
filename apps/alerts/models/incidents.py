from django.db import models
from django.db.models import Q
from django.utils import timezone

from apps.alerts.models.subscriptions import Addressed
from apps.alerts.rules import ENDS_SILENTLY, EVENTS, Rule
from apps.alerts.wording import COUNTS
from apps.dataflows.models import Dataflow, Run
from apps.orgs.models import Resource, User
from apps.orgs.models.tenants import new_uuid


class Incident(Resource):
    """A rule that is broken, from when it broke until it is mended. News is born resolved."""

    # None: it is of the whole sandbox.
    dataflow = models.ForeignKey(Dataflow, models.CASCADE, "incidents", null=True, blank=True)
    rule = models.CharField(max_length=30, choices=Rule)
    # The latest run to break the rule, if a run did, and how.
    run = models.ForeignKey(Run, models.CASCADE, "+", null=True, blank=True)
    summary = models.TextField()
    # Of a schema change: each change that it announced, so that none is announced again.
    changes = models.JSONField(default=list, blank=True)
    occurrences = models.PositiveIntegerField(default=1)
    resolved_at = models.DateTimeField(null=True, blank=True)
    acknowledged_at = models.DateTimeField(null=True, blank=True)
    acknowledged_by = models.ForeignKey(User, models.SET_NULL, "+", null=True, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["sandbox", "-created_at"]),
            models.Index(fields=["rule"], condition=Q(resolved_at=None), name="open_incidents"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["dataflow", "rule"], condition=Q(resolved_at=None), name="one_open_incident"
            ),
            models.UniqueConstraint(
                fields=["sandbox", "rule"],
                condition=Q(resolved_at=None, dataflow=None),
                name="one_open_incident_of_a_sandbox",
            ),
        ]

    def __str__(self) -> str:
        return self.get_rule_display() + (f": {self.dataflow}" if self.dataflow else "")

    @property
    def is_news(self) -> bool:
        return self.rule in EVENTS

    @property
    def announces_its_end(self) -> bool:
        return self.rule not in ENDS_SILENTLY

    @property
    def portal_path(self) -> str:
        return f"{self.sandbox.portal_path}alerts/history/{self.public_id}/"


class Delivery(Addressed):
    """One message to one recipient, worded when it arose, and what became of it."""

    class Kind(models.TextChoices):
        OPENED = "opened"
        REMINDER = "reminder"
        RESOLVED = "resolved"
        TEST = "test"

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        NOT_SENT = "not_sent", "Not sent"

    # The same on every attempt, so that a receiver can drop a copy.
    public_id = models.CharField(max_length=64, default=new_uuid, editable=False, db_index=True)
    incident = models.ForeignKey(Incident, models.CASCADE, "deliveries", null=True, blank=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.OPENED)
    title = models.TextField(default="")
    summary = models.TextField()
    # Where it links to, and the run as it was then: its id, status, counts and top errors.
    path = models.TextField(default="")
    facts = models.JSONField(default=dict, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    # Messages of one lane are sent one at a time, in order.
    lane = models.CharField(max_length=300, default="")
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    attempts = models.PositiveIntegerField(default=0)
    due_at = models.DateTimeField(default=timezone.now)
    sent_at = models.DateTimeField(null=True, blank=True)
    # Why it has not been sent.
    note = models.TextField(blank=True)
    remind_at = models.DateTimeField(null=True, blank=True, db_index=True)
    read_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        verbose_name_plural = "deliveries"
        indexes = [
            models.Index(fields=["lane"], condition=Q(state="pending"), name="waiting_deliveries"),
            models.Index(fields=["sandbox", "user", "channel", "read_at"]),
        ]

    def __str__(self) -> str:
        return self.title

    @property
    def counts(self) -> dict[str, int]:
        """In the order to show them, which PostgreSQL's JSON does not keep."""
        counts = self.facts.get("counts", {})
        return {name: counts[name] for name in COUNTS if name in counts}

    @property
    def tone(self) -> str:
        if self.kind == self.Kind.RESOLVED:
            return "good"
        return "bad" if self.incident and not self.incident.is_news else "neutral"
