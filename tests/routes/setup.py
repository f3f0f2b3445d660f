from tests.routes import NOTHING, READS

VIEWER = {
    "portal:account": NOTHING,
    "portal:account-test": NOTHING,
    "portal:browse": NOTHING,
    "portal:dataflow-edit": NOTHING,
    "portal:dataflow-schedule": NOTHING,
    "portal:dataflow-format": NOTHING,
    "portal:dataflow-mapping": NOTHING,
    "portal:draft-data": NOTHING,
    "portal:draft-details": NOTHING,
    "portal:draft-discard": NOTHING,
    "portal:draft-dry-run": NOTHING,
    "portal:draft-mapping": NOTHING,
    "portal:draft-review": NOTHING,
    "portal:new-account": NOTHING,
    "portal:new-dataflow": NOTHING,
    "portal:sources": READS,
}
