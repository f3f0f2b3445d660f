from allauth.account import views as account
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.contrib.auth.decorators import login_required
from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path

from apps.portal import audit, people
from apps.portal.teams import clients, members, roles, sandboxes, signing_in

IN_SANDBOX = (
    ("audit/", audit.AuditLog, "audit"),
    ("team/", members.Members, "team"),
    ("team/invite/", members.Invite, "invite"),
    ("team/invitations/<slug:invitation>/", members.InvitationPage, "invitation"),
    ("team/members/<slug:member>/", members.Member, "member"),
    ("team/roles/", roles.Roles, "roles"),
    ("team/roles/new/", roles.NewRole, "new-role"),
    ("team/roles/<slug:role>/", roles.RolePage, "role"),
    ("team/clients/", clients.Clients, "clients"),
    ("team/clients/new/", clients.NewClient, "new-client"),
    ("team/clients/<slug:client>/", clients.ClientPage, "client"),
    ("sandboxes/", sandboxes.Sandboxes, "sandboxes"),
    ("reset/", sandboxes.ResetSandbox, "reset-sandbox"),
    ("delete/", sandboxes.DeleteSandbox, "delete-sandbox"),
)

_sign_in = signing_in.SignIn.as_view()

OUTSIDE = [
    path("", people.start, name="start"),
    path("sign-in/", _sign_in, name="sign-in"),
    path("sign-in/<secret>/", signing_in.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(next_page="portal:sign-in"), name="sign-out"),
    path("join/<secret>/", signing_in.join, name="join"),
    path("profile/", people.profile, name="profile"),
]

# allauth finds these by name, in no namespace. It has others, such as sign-up, that are left out.
ALLAUTH = [
    path("sign-in/", _sign_in, name="account_login"),
    path("inactive/", account.account_inactive, name="account_inactive"),
    path("password/", signing_in.ResetPassword.as_view(), name="account_reset_password"),
    path("password/sent/", account.password_reset_done, name="account_reset_password_done"),
    path(
        "password/done/",
        account.password_reset_from_key_done,
        name="account_reset_password_from_key_done",
    ),
    re_path(
        r"^password/(?P<uidb36>[0-9A-Za-z]+)-(?P<key>[-\w]+)/$",
        account.password_reset_from_key,
        name="account_reset_password_from_key",
    ),
    path("profile/verify/", account.reauthenticate, name="account_reauthenticate"),
    path(
        "profile/email/<key>/", login_required(account.confirm_email), name="account_confirm_email"
    ),
    path("two-factor/", include("allauth.mfa.urls")),
    path("oidc/<slug:provider_id>/", signing_in.start_single_sign_on, name="openid_connect_login"),
    path("oidc/<slug:provider_id>/callback/", oidc.callback, name="openid_connect_callback"),
]
