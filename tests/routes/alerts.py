from tests.routes import NOTHING, READS

# What is a viewer's own: their inbox, messages, subscriptions and tests.
OWN = {"get", "post"}

OPEN = {"portal:unsubscribe"}
VIEWER = {
    "portal:alert-channels": OWN,
    "portal:alert-dataflow-rules": READS,
    "portal:alert-deliveries": OWN,
    "portal:alert-destination": NOTHING,
    "portal:alert-history": READS,
    "portal:alert-rules": READS,
    "portal:alert-subscription": OWN,
    "portal:alert-subscriptions": READS,
    "portal:alerts": OWN,
    "portal:dataflow-alerts": {"post"},
    "portal:incident": READS,
}
