"""Alert subscriptions, in the shape of Query Service's. An asset is a flow, dataset or sandbox."""

from collections.abc import Sequence
from typing import Literal, NotRequired, TypedDict

from django.db.models import Min, Q, QuerySet
from rest_framework.fields import BooleanField, EmailField, ListField

from apps.alerts import services
from apps.alerts.destinations import recipient_at
from apps.alerts.models import Destination, RuleSetting, Subscription
from apps.alerts.rules import Rule
from apps.alerts.selectors import Tuning
from apps.alerts.services import Subject
from apps.api.errors import Refusal
from apps.api.fields import Choice, Integer, Text, shape
from apps.api.operations import operation
from apps.api.views import SandboxEndpoint
from apps.dataflows.models import Dataflow
from apps.datasets.models import Dataset
from apps.orgs.permissions import Permission

_Recipients = shape(
    "AlertRecipients",
    {
        "emailIds": ListField(child=EmailField(max_length=254), min_length=1, max_length=50),
        "inContextNotifications": BooleanField(default=True),
        "emailNotifications": BooleanField(default=True),
    },
)
NewAlert = shape(
    "NewAlert",
    {"assetId": Text(300), "alertType": Choice(Rule.values), "subscriptions": _Recipients()},
)
AlertStatus = shape(
    "AlertStatus",
    {
        "op": Choice(["replace"]),
        "path": Choice(["/status"]),
        "value": Choice(["enable", "disable"]),
    },
)
AlertPaging = shape(
    "AlertPaging", {"page": Integer(0, 10**6, default=0), "pagesize": Integer(1, default=50)}
)
_MOST = 200


class AlertSubscribers(TypedDict):
    emailNotifications: list[str]
    inContextNotifications: list[str]


class Alert(TypedDict):
    id: str
    assetId: str
    alertType: str
    status: Literal["enabled", "disabled"]
    subscriptions: AlertSubscribers


class AlertList(TypedDict):
    alerts: list[Alert]


class AlertPageNumber(TypedDict):
    page: int
    count: int
    pageSize: int


class AlertLink(TypedDict):
    href: str


class AlertLinks(TypedDict):
    next: NotRequired[AlertLink]


class AlertPage(AlertList):
    _page: AlertPageNumber
    _links: AlertLinks


class AlertDeleted(TypedDict):
    message: str
    statusCode: int


def _firsts(rows: QuerySet[Subscription]) -> QuerySet[Subscription]:
    """One subscription for each asset and rule."""
    firsts = rows.values("dataflow", "dataset", "rule").annotate(first=Min("pk")).values("first")
    return rows.filter(pk__in=firsts).select_related("dataflow", "dataset").order_by("pk")


class _Alerts(SandboxEndpoint):
    wire_names = {"address": "subscriptions.emailIds"}

    def subject(self, asset: str) -> Subject | None:
        if asset == self.sandbox.public_id:
            return self.sandbox
        dataflow = Dataflow.objects.filter(public_id=asset).first()
        return dataflow or Dataset.objects.filter(public_id=asset).first()

    def existing(self, asset: str, rule: str = "") -> tuple[Subject, QuerySet[Subscription]]:
        if not (subject := self.subject(asset)):
            raise Refusal(404, "This sandbox has no flow or dataset with that id.")
        rows = services.subscriptions_of(subject)
        if rule and not (rows := rows.filter(rule=rule)):
            raise Refusal(404, "Nobody is subscribed to that alert of this asset.")
        return subject, rows

    def show(self, firsts: Sequence[Subscription]) -> list[Alert]:
        near = Q(dataflow=None) | Q(dataflow__in=[each.dataflow_id for each in firsts])
        tuning = Tuning.read(RuleSetting.objects.filter(near))
        shown: dict[tuple[int | None, int | None, str], Alert] = {}
        for each in firsts:
            asset = (each.dataflow or each.dataset or self.sandbox).public_id
            shown[each.dataflow_id, each.dataset_id, each.rule] = {
                "id": f"{asset}-{each.rule}",
                "assetId": asset,
                "alertType": each.rule,
                "status": "enabled" if tuning.is_on(each.dataflow_id, each.rule) else "disabled",
                "subscriptions": {"emailNotifications": [], "inContextNotifications": []},
            }
        # As in the portal, who is told is for those who manage alerts.
        if self.actor.may(Permission.MANAGE_ALERTS, self.sandbox):
            rows = Subscription.objects.filter(near, channel__in=["email", "bell"])
            for each in rows.select_related("user", "destination").order_by("pk"):
                alert = shown.get((each.dataflow_id, each.dataset_id, each.rule))
                if alert and each.address:
                    lists = alert["subscriptions"]
                    by_email, by_bell = lists["emailNotifications"], lists["inContextNotifications"]
                    (by_email if each.channel == "email" else by_bell).append(each.address)
        return list(shown.values())

    def one(self, asset: str, rule: str) -> Alert:
        return self.show(list(_firsts(self.existing(asset, rule)[1])))[0]


class Alerts(_Alerts):
    @operation("List alert subscriptions", Permission.VIEW_ALERTS, query=AlertPaging)
    def get(self) -> AlertPage:
        page, size = self.query["page"], min(self.query["pagesize"], _MOST)
        found = list(_firsts(Subscription.objects.all())[page * size : (page + 1) * size + 1])
        links: AlertLinks = {}
        if len(found) > size:
            links["next"] = {"href": f"{self.request.path}?page={page + 1}&pagesize={size}"}
        alerts = self.show(found[:size])
        numbers: AlertPageNumber = {"page": page, "count": len(alerts), "pageSize": size}
        return {"alerts": alerts, "_page": numbers, "_links": links}

    @operation("Subscribe people to an alert", Permission.MANAGE_ALERTS, body=NewAlert)
    def post(self) -> Alert:
        """Adds to its subscribers. An address that is no member's is added to the sandbox."""
        asset, rule, asked = (self.body[key] for key in ("assetId", "alertType", "subscriptions"))
        if not (subject := self.subject(asset)):
            raise Refusal(400, "assetId: This sandbox has no flow or dataset with that id.")
        wanted = {"email": asked["emailNotifications"], "bell": asked["inContextNotifications"]}
        if not (channels := [kind for kind, is_wanted in wanted.items() if is_wanted]):
            raise Refusal(400, "subscriptions: Ask for at least one kind of notification.")
        for address in asked["emailIds"]:
            recipient = recipient_at(self.sandbox, address, actor=self.actor)
            if isinstance(recipient, Destination) and not wanted["email"]:
                raise Refusal(400, "subscriptions.emailIds: Only members have a bell.")
            own = ["email"] if isinstance(recipient, Destination) else channels
            services.set_channels(subject, rule, recipient, own, actor=self.actor)
        return self.one(asset, rule)


class AlertsOfAsset(_Alerts):
    @operation("List an asset's alert subscriptions", Permission.VIEW_ALERTS)
    def get(self, asset: str) -> AlertList:
        return {"alerts": self.show(list(_firsts(self.existing(asset)[1])))}


class OneAlert(_Alerts):
    @operation("Read an alert's subscriptions", Permission.VIEW_ALERTS)
    def get(self, asset: str, rule: str) -> AlertList:
        return {"alerts": self.show(list(_firsts(self.existing(asset)[1].filter(rule=rule))))}

    @operation("Switch an alert on or off", Permission.MANAGE_ALERTS, body=AlertStatus)
    def patch(self, asset: str, rule: str) -> Alert:
        """Switches the rule for the flow or the sandbox, whoever is subscribed."""
        subject = self.existing(asset, rule)[0]
        if isinstance(subject, Dataset):
            raise Refusal(400, "A rule is switched for a flow or a sandbox, not for a dataset.")
        services.switch_rule(subject, rule, self.body["value"] == "enable", actor=self.actor)
        return self.one(asset, rule)

    @operation("End an alert's subscriptions", Permission.MANAGE_ALERTS)
    def delete(self, asset: str, rule: str) -> AlertDeleted:
        subject, rows = self.existing(asset, rule)
        for recipient in {each.recipient for each in rows}:
            services.set_channels(subject, rule, recipient, [], actor=self.actor)
        return {"message": "The alert's subscriptions have ended.", "statusCode": 200}
