from django.urls import path

from apps.portal.alerts import channels, history, rules, subscriptions

IN_SANDBOX = (
    ("alerts/", history.Inbox, "alerts"),
    ("alerts/history/", history.History, "alert-history"),
    ("alerts/history/<slug:incident>/", history.IncidentPage, "incident"),
    ("alerts/deliveries/", history.Deliveries, "alert-deliveries"),
    ("alerts/subscriptions/", subscriptions.Subscriptions, "alert-subscriptions"),
    ("alerts/subscriptions/edit/", subscriptions.EditSubscription, "alert-subscription"),
    ("alerts/rules/", rules.Rules, "alert-rules"),
    ("alerts/rules/<slug:dataflow>/", rules.Rules, "alert-dataflow-rules"),
    ("alerts/channels/", channels.Channels, "alert-channels"),
    ("alerts/channels/<slug:destination>/", channels.DestinationPage, "alert-destination"),
    ("dataflows/<slug:dataflow>/alerts/", subscriptions.Subscribe, "dataflow-alerts"),
)

OUTSIDE = [path("unsubscribe/<token>/", subscriptions.unsubscribe, name="unsubscribe")]
