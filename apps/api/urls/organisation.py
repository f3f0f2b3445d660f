"""Tokens, sandboxes, the team and the audit log."""

from apps.api import audit, invitations, sandboxes, team, tokens
from apps.api.routing import route

SANDBOXES = "/data/foundation/sandbox-management"
TEAM = "/data/foundation/team"

urlpatterns = [
    route("token", "/ims/token/{version:v3|v2}", tokens.Token),
    route("own-sandboxes", SANDBOXES, sandboxes.OwnSandboxes),
    route("sandboxes", SANDBOXES + "/sandboxes", sandboxes.Sandboxes),
    route("sandbox", SANDBOXES + "/sandboxes/{name}", sandboxes.OneSandbox),
    route("sandbox-types", SANDBOXES + "/sandboxTypes", sandboxes.SandboxTypes),
    route("roles", TEAM + "/roles", team.Roles),
    route("role", TEAM + "/roles/{role}", team.OneRole),
    route("members", TEAM + "/members", team.Members),
    route("member", TEAM + "/members/{member}", team.OneMember),
    route("invitations", TEAM + "/invitations", invitations.Invitations),
    route("invitation", TEAM + "/invitations/{invitation}", invitations.OneInvitation),
    route("invitation-link", TEAM + "/invitations/{invitation}/link", invitations.Link),
    route("clients", TEAM + "/clients", team.Clients),
    route("client", TEAM + "/clients/{client}", team.OneClient),
    route("client-secret", TEAM + "/clients/{client}/secret", team.Secret),
    route("audit-events", "/data/foundation/audit/events", audit.Events),
]
