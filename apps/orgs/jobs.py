from apps.orgs.erasure import EraseSandboxes
from apps.orgs.invitations import SendInvitation

__all__ = ["EraseSandboxes", "SendInvitation"]
