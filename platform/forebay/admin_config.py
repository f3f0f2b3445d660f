from django.contrib.admin.apps import SimpleAdminConfig


class OperatorAdminConfig(SimpleAdminConfig):
    """The URLs load the admin's pages, so that commands start without them."""

    default_site = "apps.orgs.admin_site.OperatorSite"
