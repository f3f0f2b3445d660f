from apps.orgs.models.access import (
    AccessToken,
    ApiClient,
    Invitation,
    Membership,
    Role,
    SignInLink,
    Throttle,
)
from apps.orgs.models.audit import AuditEntry
from apps.orgs.models.scoped import NamedResource, Part, Resource, Scoped
from apps.orgs.models.tenants import Organisation, Sandbox, User

__all__ = [
    "AccessToken",
    "ApiClient",
    "AuditEntry",
    "Invitation",
    "Membership",
    "NamedResource",
    "Organisation",
    "Part",
    "Resource",
    "Role",
    "Sandbox",
    "Scoped",
    "SignInLink",
    "Throttle",
    "User",
]
