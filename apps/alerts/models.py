from decimal import Decimal

from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models

from apps.dataflows.models import Dataflow, Run
from apps.orgs.models import Resource, Scoped, User

DEFAULT_ERROR_RATE = Decimal("0.5")


class Rule(models.TextChoices):
    FAILURE = "failure", "Run failed"
    ERROR_RATE = "error_rate", "Error rate exceeded"
    SCHEMA_CHANGE = "schema_change", "Source columns changed"


# What a dataflow's creator is subscribed to.
DEFAULT_RULES = (Rule.FAILURE, Rule.ERROR_RATE)
# Nobody subscribes to this one. Everyone with any subscription to the dataflow is told.
DISABLED = "disabled"


class Threshold(Scoped):
    """A dataflow's own limit for a rule, in place of the default."""

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, related_name="+")
    rule = models.CharField(max_length=30, choices=Rule)
    value = models.DecimalField(
        max_digits=5, decimal_places=2, validators=[MinValueValidator(0), MaxValueValidator(100)]
    )

    class Meta:
        constraints = [models.UniqueConstraint(fields=["dataflow", "rule"], name="one_threshold")]

    def __str__(self) -> str:
        return f"{self.get_rule_display()} for {self.dataflow}"


class Subscription(Scoped):
    dataflow = models.ForeignKey(Dataflow, models.CASCADE, related_name="subscriptions")
    rule = models.CharField(max_length=30, choices=Rule)
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    channel = models.CharField(max_length=30, default="email")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["dataflow", "rule", "user", "channel"], name="one_subscription"
            )
        ]

    def __str__(self) -> str:
        return f"{self.user}: {self.get_rule_display()} for {self.dataflow}"


class Incident(Resource):
    """A rule that is broken for a dataflow, from the run that broke it to the one that mends it."""

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, related_name="incidents")
    rule = models.CharField(max_length=30, choices=[*Rule.choices, (DISABLED, "Dataflow disabled")])
    # The latest run to break the rule, and how it did.
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    summary = models.TextField()
    # Of a schema change: each change that it announced, so that none is announced again.
    changes = models.JSONField(default=list, blank=True)
    occurrences = models.PositiveIntegerField(default=1)
    resolved_at = models.DateTimeField(null=True, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["dataflow", "rule"],
                condition=models.Q(resolved_at=None),
                name="one_open_incident",
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_rule_display()}: {self.dataflow}"

    @property
    def announces_its_end(self) -> bool:
        return self.rule in (Rule.FAILURE, Rule.ERROR_RATE)


class Delivery(Scoped):
    """One message to one person. They can read it in the portal whether or not it was sent."""

    class State(models.TextChoices):
        PENDING = "pending"
        SENT = "sent"
        NOT_SENT = "not_sent", "Not sent"

    incident = models.ForeignKey(Incident, models.CASCADE, related_name="deliveries")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    channel = models.CharField(max_length=30)
    run = models.ForeignKey(Run, models.CASCADE, related_name="+")
    summary = models.TextField()
    is_resolution = models.BooleanField(default=False)
    state = models.CharField(max_length=10, choices=State, default=State.PENDING)
    # Why it has not been sent.
    note = models.TextField(blank=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name_plural = "deliveries"

    def __str__(self) -> str:
        return f"{'Resolved: ' if self.is_resolution else ''}{self.incident}"
