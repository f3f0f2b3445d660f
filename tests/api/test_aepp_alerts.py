"""Alert subscriptions, through aepp."""

PAGER, DESK = "pager@team.example", "desk@team.example"


def test_alert_is_created_listed_switched_and_deleted(aep):
    alerts = aep.service("queryservice.QueryService")
    asset = aep.service("sandboxes.Sandboxes").getSandboxId(aep.sandbox)

    made = alerts.createAlertSubscription(asset, "failure", [PAGER])
    more = alerts.createAlertSubscription(asset, "failure", [PAGER, DESK])
    started = alerts.createAlertSubscription(asset, "start", [DESK])

    assert (made["assetId"], made["alertType"], made["status"]) == (asset, "failure", "enabled")
    assert sorted(more["subscriptions"]["emailNotifications"]) == [DESK, PAGER]
    assert alerts.getAlertSubscriptions() == alerts.getAlertSubscriptionsTypeId(asset)
    assert alerts.getAlertSubscriptions() == [more, started]
    assert alerts.patchAlert(asset, "start")["status"] == "disabled"
    assert alerts.patchAlert(asset, "start", "enable") == started
    assert alerts.deleteAlertSubscription(asset, "start") == 200
    assert alerts.getAlertSubscriptionsTypeId(asset, "start") == []
    assert alerts.deleteAlertSubscription(asset, "start")["status"] == 404
    assert alerts.createAlertSubscription("none", "start", [DESK])["detail"].startswith("assetId")
