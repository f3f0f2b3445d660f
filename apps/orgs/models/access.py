import secrets

from django.db import models
from django.utils import timezone

from apps.orgs.models.tenants import Organisation, Sandbox, User, new_uuid
from apps.orgs.permissions import PRESETS, Preset


def new_client_id() -> str:
    return secrets.token_hex(16)


class Role(models.Model):
    public_id = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="roles")
    name = models.CharField(max_length=100)
    preset = models.CharField(
        max_length=20, choices=Preset, blank=True, help_text="Includes this built-in set."
    )
    permissions = models.JSONField(default=list, blank=True)
    all_sandboxes = models.BooleanField(default=False)
    sandboxes = models.ManyToManyField(Sandbox, blank=True, related_name="roles")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organisation", "name"], name="role_name_is_unique")
        ]

    def __str__(self) -> str:
        return f"{self.organisation.slug}: {self.name}"

    @property
    def is_built_in(self) -> bool:
        return bool(self.preset) and self.all_sandboxes

    @property
    def granted(self) -> set[str]:
        return {*PRESETS.get(self.preset, ()), *self.permissions}


class Membership(models.Model):
    public_id = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    roles = models.ManyToManyField(Role, blank=True, related_name="memberships")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organisation", "user"], name="one_membership_each")
        ]

    def __str__(self) -> str:
        return f"{self.user} in {self.organisation}"


class ApiClient(models.Model):
    public_id = models.CharField(
        "client id", max_length=64, unique=True, default=new_client_id, editable=False
    )
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="clients")
    name = models.CharField(max_length=200)
    secret_hash = models.CharField(max_length=64, editable=False)
    roles = models.ManyToManyField(Role, blank=True, related_name="clients")
    is_active = models.BooleanField("active", default=True)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        verbose_name = "API client"

    def __str__(self) -> str:
        return self.name


class Ticket(models.Model):
    """A random secret that expires. Only its hash is stored."""

    secret_hash = models.CharField(max_length=64, unique=True, editable=False)
    expires_at = models.DateTimeField()

    class Meta:
        abstract = True

    @property
    def has_expired(self) -> bool:
        return self.expires_at <= timezone.now()


class AccessToken(Ticket):
    client = models.ForeignKey(ApiClient, models.CASCADE, related_name="tokens")

    def __str__(self) -> str:
        return f"Token of {self.client}"


class SignInLink(Ticket):
    user = models.ForeignKey(User, models.CASCADE, related_name="+")

    def __str__(self) -> str:
        return f"Sign-in link for {self.user}"


class Invitation(Ticket):
    class Delivery(models.TextChoices):
        COPIED = "copied", "Link copied"
        PENDING = "pending", "Sending"
        SENT = "sent", "Emailed"
        NOT_SENT = "not_sent", "Not sent"

    public_id = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="invitations")
    email = models.EmailField()
    roles = models.ManyToManyField(Role, related_name="invitations")
    # One or the other.
    invited_by = models.ForeignKey(User, models.CASCADE, "+", null=True, blank=True)
    invited_by_client = models.ForeignKey(ApiClient, models.CASCADE, "+", null=True, blank=True)
    delivery = models.CharField(max_length=10, choices=Delivery, default=Delivery.COPIED)
    # Why it has not been sent.
    note = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["organisation", "email"], name="one_invitation_each")
        ]

    def __str__(self) -> str:
        return self.email

    @property
    def sender(self) -> str:
        return str(self.invited_by or f"API client {self.invited_by_client}")

    @property
    def proves_address(self) -> bool:
        """Whether the link went to the mailbox alone. Whoever copied one could use it too."""
        return self.delivery != self.Delivery.COPIED


class Throttle(models.Model):
    """The table of Django's database cache, where every process counts attempts to sign in.

    As a model it is made by a migration, so nobody has to run `createcachetable`.
    """

    cache_key = models.CharField(max_length=255, primary_key=True)
    value = models.TextField()
    expires = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.cache_key
