"""The audit log, as AEP's events."""

from typing import TypedDict

from django.db.models import Q, Value
from django.utils.crypto import salted_hmac

from apps.api.envelopes import Links, next_link
from apps.api.operations import operation
from apps.api.paging import AUDIT, Listing
from apps.api.properties import Property, from_iso
from apps.api.views import SandboxEndpoint
from apps.api.wire import iso, link
from apps.orgs.models import AuditEntry
from apps.orgs.permissions import Permission
from apps.orgs.selectors import audit_entries

# The others are Forebay's own names, in title case.
_ASSET_TYPES = {"account": "Source Account", "dataflow": "Source Data Flow"}
_STORED_TYPES = {wire.lower(): stored for stored, wire in _ASSET_TYPES.items()}

LISTING = Listing(
    AUDIT,
    {
        "action": Property("action", any_case=True),
        "status": Property("status", any_case=True),
        "assetType": Property(
            "asset_type", lambda name: _STORED_TYPES.get(name.lower(), name), any_case=True
        ),
        "assetId": Property("asset_id", any_case=True),
        "assetName": Property("asset_name", any_case=True),
        "user": Property("actor", any_case=True),
        "requestId": Property("request_id", any_case=True),
        "timestamp": Property("at", from_iso, sortable=True),
    },
    order="-timestamp",
)


class AuditEvent(TypedDict):
    id: str
    timestamp: str
    imsOrgId: str
    sandboxName: str
    authId: str
    requestId: str
    action: str
    status: str
    failureCode: str
    assetType: str
    assetId: str
    assetName: str
    permissionResource: str
    permissionType: str
    detail: str


class AuditEventList(TypedDict):
    events: list[AuditEvent]


class AuditPage(TypedDict):
    _embedded: AuditEventList
    _links: Links


class Events(SandboxEndpoint):
    @operation("List audit events", Permission.VIEW_AUDIT, listing=LISTING)
    def get(self) -> AuditPage:
        """The sandbox's, and for whoever may read the log of all, those outside any sandbox."""
        entries = audit_entries(self.organisation, actor=self.actor)
        entries = entries.filter(Q(sandbox=self.sandbox) | Q(sandbox_name=""))
        # An entry is written with its change, so there is none for a change that was refused.
        page = self.page(entries.annotate(status=Value("Success")))
        links: Links = {"self": link(self.request.get_full_path())}
        if page.next_token:
            links["next"] = next_link(page, queryId=page.next_token)
        return {"_embedded": {"events": [self._event(each) for each in page.rows]}, "_links": links}

    def _event(self, entry: AuditEntry) -> AuditEvent:
        stored = entry.asset_type
        kind = _ASSET_TYPES.get(stored) or " ".join(w[0].upper() + w[1:] for w in stored.split())
        return {
            # The row's own number would tell how busy other organisations are.
            "id": salted_hmac("audit", str(entry.pk)).hexdigest()[:32],
            "timestamp": iso(entry.at),
            "imsOrgId": self.organisation.public_id,
            "sandboxName": entry.sandbox_name,
            "authId": entry.actor,
            "requestId": entry.request_id,
            "action": entry.action,
            "status": "Success",
            "failureCode": "",
            "assetType": kind,
            "assetId": entry.asset_id,
            "assetName": entry.asset_name,
            "permissionResource": kind,
            "permissionType": "READ" if entry.action == "Reveal" else "WRITE",
            "detail": entry.detail,
        }
