from apps.orgs.grants import Holdings
from apps.portal.base import ANY_MEMBER, Context, SandboxView


class Members(SandboxView):
    get_needs = ANY_MEMBER
    template, section = "teams/members", "team"

    def context(self) -> Context:
        return self.paged(Holdings(self.actor, self.sandbox.organisation).members())
