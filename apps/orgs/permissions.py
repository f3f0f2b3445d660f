"""What a role can allow."""

from collections.abc import Iterable

from django.db import models


class Permission(models.TextChoices):
    VIEW_SCHEMAS = "schemas.view", "View Schemas"
    MANAGE_SCHEMAS = "schemas.manage", "Manage Schemas"
    VIEW_DATASETS = "datasets.view", "View Datasets"
    MANAGE_DATASETS = "datasets.manage", "Manage Datasets"
    VIEW_SOURCES = "sources.view", "View Sources"
    MANAGE_SOURCES = "sources.manage", "Manage Sources"
    VIEW_ALERTS = "alerts.view", "View Alerts"
    MANAGE_ALERTS = "alerts.manage", "Manage Alerts"
    VIEW_TEAM = "team.view", "View Team"
    MANAGE_TEAM = "team.manage", "Manage Team"
    VIEW_SANDBOXES = "sandboxes.view", "View Sandboxes"
    MANAGE_SANDBOXES = "sandboxes.manage", "Manage Sandboxes"
    RESET_SANDBOX = "sandboxes.reset", "Reset a Sandbox"
    MONITORING = "monitoring.view", "Data Monitoring"
    VIEW_AUDIT = "audit.view", "View User Activity Log"
    UNMASK = "diagnostics.unmask", "View Masked Values"


class Preset(models.TextChoices):
    ADMIN = "admin"
    ENGINEER = "engineer"
    STEWARD = "steward"
    VIEWER = "viewer"


P = Permission
_VIEWER = {P.VIEW_SCHEMAS, P.VIEW_DATASETS, P.VIEW_SOURCES, P.VIEW_ALERTS, P.MONITORING}
_STEWARD = _VIEWER | {P.MANAGE_SCHEMAS, P.MANAGE_DATASETS, P.MANAGE_ALERTS}

PRESETS: dict[str, set[Permission]] = {
    Preset.ADMIN: set(Permission),
    Preset.ENGINEER: _STEWARD | {P.MANAGE_SOURCES, P.VIEW_SANDBOXES},
    Preset.STEWARD: _STEWARD | {P.VIEW_AUDIT, P.UNMASK},
    Preset.VIEWER: _VIEWER,
}


def with_implied(granted: Iterable[str]) -> frozenset[str]:
    """Manage includes View and Reset, and whoever sees datasets sees their schemas."""
    held = {str(name) for name in granted}
    held |= {name.replace(".manage", ".view") for name in held}
    if P.VIEW_DATASETS in held:
        held.add(P.VIEW_SCHEMAS.value)
    if P.MANAGE_SANDBOXES in held:
        held.add(P.RESET_SANDBOX.value)
    if P.RESET_SANDBOX in held:
        held.add(P.VIEW_SANDBOXES.value)
    return frozenset(held)
