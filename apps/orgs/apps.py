from django.apps import AppConfig
from django.utils.module_loading import autodiscover_modules


class OrgsConfig(AppConfig):
    name = "apps.orgs"
    verbose_name = "Organisations and people"

    def ready(self) -> None:
        # What later apps clear away when a member or a sandbox goes.
        autodiscover_modules("cleanup")
