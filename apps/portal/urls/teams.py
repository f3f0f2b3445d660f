from django.contrib.auth.views import LogoutView
from django.urls import path

from apps.portal import audit, people
from apps.portal.teams import members

IN_SANDBOX = (("audit/", audit.AuditLog, "audit"), ("team/", members.Members, "team"))

OUTSIDE = [
    path("", people.start, name="start"),
    path("sign-in/", people.SignIn.as_view(), name="sign-in"),
    path("sign-in/<secret>/", people.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(next_page="portal:sign-in"), name="sign-out"),
    path("profile/", people.profile, name="profile"),
]
