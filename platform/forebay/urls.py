from django.contrib import admin
from django.contrib.auth.models import Group
from django.urls import include, path
from django_q import models as queue

admin.autodiscover()
# Roles take the place of groups, and jobs that of django-q2's own records.
admin.site.unregister([Group, queue.Schedule, queue.Success, queue.Failure, queue.OrmQ])

urlpatterns = [
    path("admin/", admin.site.urls),
    path("", include("apps.api.urls")),
    path("", include("apps.portal.urls")),
]
