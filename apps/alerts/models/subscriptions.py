import json

from django.core.exceptions import ValidationError
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce

from apps.alerts.rules import LIMITS, Rule
from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.keys import credentials_cipher
from apps.orgs.models import Resource, Scoped, User


class RuleSetting(Scoped):
    """How a rule differs from its defaults, for a dataflow or, with none, for the sandbox."""

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, "+", null=True, blank=True)
    rule = models.CharField(max_length=30, choices=Rule)
    is_enabled = models.BooleanField(default=True)
    limit = models.DecimalField(max_digits=8, decimal_places=2, null=True, blank=True)
    snoozed_until = models.DateTimeField(null=True, blank=True, db_index=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                "sandbox",
                Coalesce("dataflow", 0, output_field=models.BigIntegerField()),
                "rule",
                name="one_setting",
            )
        ]

    def __str__(self) -> str:
        return f"{self.get_rule_display()} for {self.dataflow or 'the sandbox'}"

    def clean(self) -> None:
        if self.rule == Rule.STALLED and not self.is_enabled:
            raise ValidationError("The operator relies on this rule, so it cannot be switched off.")
        if self.limit is None:
            return
        if not (bounds := LIMITS.get(self.rule)):
            raise ValidationError("This rule has no threshold.")
        if not bounds.least <= self.limit <= bounds.most:
            raise ValidationError(f"Give a threshold from {bounds.least} to {bounds.most}.")


class Destination(Resource):
    """An address or a webhook that someone who manages alerts has added."""

    channel = models.CharField(max_length=30)
    name = models.CharField(max_length=254)
    # What may be shown of it: an email address, or a webhook's host.
    address = models.CharField(max_length=254)
    sealed_secrets = models.TextField(blank=True, editable=False)

    def __str__(self) -> str:
        return self.name

    def open_secrets(self) -> dict[str, str]:
        return dict(json.loads(credentials_cipher().decrypt(self.sealed_secrets)))

    def seal_secrets(self, secrets: dict[str, str]) -> None:
        self.sealed_secrets = credentials_cipher().encrypt(json.dumps(secrets).encode()).decode()


class Addressed(Scoped):
    """For a person by some channel, or for a destination."""

    user = models.ForeignKey(User, models.CASCADE, "+", null=True, blank=True)
    destination = models.ForeignKey(Destination, models.CASCADE, "+", null=True, blank=True)
    channel = models.CharField(max_length=30, default="email")

    class Meta:
        abstract = True

    @property
    def recipient(self) -> User | Destination:
        found = self.user or self.destination
        assert found
        return found

    @property
    def address(self) -> str:
        return self.destination.address if self.destination else self.user.email  # type: ignore[union-attr]

    def find_lane(self) -> str:
        """Where its messages end up. An address is one place, however it was subscribed."""
        if self.channel == "email" and self.address:
            return f"email {self.address}"
        return f"{self.channel} {self.user_id or self.destination_id}"


class Subscription(Addressed):
    """To a rule of one dataflow, of a dataset's dataflows or, with neither, of all."""

    dataflow = models.ForeignKey(Dataflow, models.CASCADE, "subscriptions", null=True, blank=True)
    dataset = models.ForeignKey(Dataset, models.CASCADE, "+", null=True, blank=True)
    rule = models.CharField(max_length=30, choices=Rule)
    # How often to be reminded of an incident that nobody has acknowledged.
    remind_hours = models.PositiveIntegerField(
        null=True, blank=True, validators=[MinValueValidator(1), MaxValueValidator(24 * 30)]
    )

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(user=None) ^ Q(destination=None), name="subscription_has_one_recipient"
            ),
            models.CheckConstraint(
                condition=Q(dataflow=None) | Q(dataset=None), name="subscription_has_one_subject"
            ),
        ]

    def __str__(self) -> str:
        subject = self.dataflow or self.dataset or "the sandbox"
        return f"{self.recipient}: {self.get_rule_display()} for {subject}"
