from django.urls import include, path

from apps.portal.urls import alerts, data, flows, setup, teams

_IN_SANDBOX = [
    path(route, view.as_view(), name=name)
    for subject in (data, setup, flows, teams, alerts)
    for route, view, name in subject.IN_SANDBOX
]

app_name = "portal"
urlpatterns = [
    *teams.OUTSIDE,
    *alerts.OUTSIDE,
    path("o/<slug:org>/<slug:sandbox>/", include(_IN_SANDBOX)),
]
