from allauth.socialaccount.providers import registry
from django.contrib import admin
from django.urls import include, path

from apps.portal.urls.teams import ALLAUTH

registry.load()
admin.autodiscover()
# Roles take the place of groups, and jobs that of django-q2's own records. allauth's pages
# would show secrets, and let an address be marked as confirmed.
admin.site.unregister([each for each in admin.site._registry if each.__module__[:5] != "apps."])

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("apps.api.urls")),
    path("", include("apps.portal.urls")),
    *ALLAUTH,
]
