from apps.alerts.models.incidents import Delivery, Incident
from apps.alerts.models.subscriptions import Destination, RuleSetting, Subscription
from apps.alerts.rules import Rule

__all__ = ["Delivery", "Destination", "Incident", "Rule", "RuleSetting", "Subscription"]
