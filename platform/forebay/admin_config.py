"""Libraries' apps, set up so that commands start without their pages. The URLs load those."""

from allauth.socialaccount.apps import SocialAccountConfig
from django.contrib.admin.apps import SimpleAdminConfig


class OperatorAdminConfig(SimpleAdminConfig):
    default_site = "apps.orgs.admin_site.OperatorSite"


class SingleSignOnConfig(SocialAccountConfig):  # type: ignore[misc]
    def ready(self) -> None:
        """Leaves the providers unloaded, since they import `requests` and `jwt`."""
