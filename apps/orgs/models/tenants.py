import secrets
import uuid
from ipaddress import IPv4Network, IPv6Network, ip_network
from typing import ClassVar

from django.contrib.auth.base_user import AbstractBaseUser, BaseUserManager
from django.core.exceptions import ValidationError
from django.core.validators import RegexValidator
from django.db import models
from django.utils import timezone


def new_uuid() -> str:
    return str(uuid.uuid4())


def new_org_id() -> str:
    return f"{secrets.token_hex(12).upper()}@ForebayOrg"


class UserManager(BaseUserManager["User"]):
    def get_by_natural_key(self, username: str | None) -> "User":
        return self.get(email=(username or "").strip().lower())


class User(AbstractBaseUser):
    # Blank only for the first operator, until they give one.
    email = models.EmailField(unique=True, blank=True)
    name = models.CharField(max_length=200, blank=True)
    is_active = models.BooleanField("active", default=True)
    is_superuser = models.BooleanField(
        "operator", default=False, help_text="May do everything in every organisation."
    )

    USERNAME_FIELD = "email"
    objects: ClassVar[UserManager] = UserManager()

    def __str__(self) -> str:
        return self.email or "Operator"

    def clean(self) -> None:
        self.email = self.email.strip().lower()
        if not self.email and not self.is_superuser:
            raise ValidationError({"email": "Enter an email address."})

    # The admin asks these three.
    @property
    def is_staff(self) -> bool:
        return self.is_active and self.is_superuser

    def has_perm(self, perm: str, obj: object = None) -> bool:
        return self.is_staff

    def has_module_perms(self, app_label: str) -> bool:
        return self.is_staff


class Organisation(models.Model):
    public_id = models.CharField(max_length=64, unique=True, default=new_org_id, editable=False)
    name = models.CharField(max_length=200)
    slug = models.SlugField(unique=True)
    allowed_networks = models.TextField(
        blank=True, help_text="Private networks that its accounts may reach, such as 10.2.0.0/16."
    )
    # Goes in the trust policy of AWS roles, so that no other organisation can name them.
    external_id = models.CharField(max_length=64, default=new_uuid, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return self.name

    @property
    def networks(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(text) for text in self.allowed_networks.replace(",", " ").split()]

    def clean(self) -> None:
        try:
            self.networks  # noqa: B018
        except ValueError as error:
            raise ValidationError({"allowed_networks": f"{error}."}) from None


class LiveSandboxes(models.Manager["Sandbox"]):
    def get_queryset(self) -> models.QuerySet["Sandbox"]:
        return super().get_queryset().filter(ended_at=None)


class Sandbox(models.Model):
    class Type(models.TextChoices):
        PRODUCTION = "production"
        DEVELOPMENT = "development"

    DEFAULT_NAME = "prod"

    public_id = models.CharField(max_length=64, unique=True, default=new_uuid, editable=False)
    organisation = models.ForeignKey(Organisation, models.CASCADE, related_name="sandboxes")
    name = models.CharField(
        max_length=256,
        validators=[
            RegexValidator(
                r"^[a-z][a-z0-9-]*\Z", "Use lower-case letters, digits and hyphens, a letter first."
            )
        ],
    )
    title = models.CharField(max_length=200)
    type = models.CharField(max_length=20, choices=Type, default=Type.DEVELOPMENT)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    # When it was deleted or reset. The row stays, out of sight, until its contents are erased.
    ended_at = models.DateTimeField(null=True, blank=True, editable=False)

    objects: ClassVar[LiveSandboxes] = LiveSandboxes()
    with_ended: ClassVar[models.Manager["Sandbox"]] = models.Manager()

    class Meta:
        verbose_name_plural = "sandboxes"
        constraints = [
            models.UniqueConstraint(
                fields=["organisation", "name"],
                condition=models.Q(ended_at=None),
                name="sandbox_name_is_unique",
                violation_error_message="There is already a sandbox with this name.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.organisation.slug}/{self.name}"

    @property
    def is_default(self) -> bool:
        return self.name == self.DEFAULT_NAME

    @property
    def portal_path(self) -> str:
        return f"/o/{self.organisation.slug}/{self.name}/"
