from typing import ClassVar, Self

from django.db import models

from apps.orgs.models.scoped import SandboxManager
from apps.orgs.models.tenants import Organisation, Sandbox


class AuditEntry(models.Model):
    """Who changed what. It outlives both, and holds no row values or secrets."""

    at = models.DateTimeField(auto_now_add=True)
    organisation = models.ForeignKey(Organisation, models.SET_NULL, null=True, related_name="+")
    sandbox = models.ForeignKey(Sandbox, models.SET_NULL, null=True, related_name="+")
    sandbox_name = models.CharField(max_length=256, blank=True)
    actor = models.CharField(max_length=300)
    # The x-request-id of a call to the API.
    request_id = models.CharField(max_length=200, blank=True, default="")
    action = models.CharField(max_length=50)
    asset_type = models.CharField(max_length=50)
    asset_id = models.CharField(max_length=64)
    asset_name = models.TextField()
    detail = models.TextField(blank=True)

    objects: ClassVar[SandboxManager[Self]] = SandboxManager()

    class Meta:
        verbose_name_plural = "audit entries"
        indexes = [models.Index(fields=["organisation", "-id"])]

    def __str__(self) -> str:
        return f"{self.action} {self.asset_type} {self.asset_name}"
