from tests.routes import NOTHING, READS

VIEWER = {
    "portal:batch-revert": NOTHING,
    "portal:dataset": READS,
    "portal:dataset-download": READS,
    "portal:datasets": READS,
    "portal:home": READS,
    "portal:new-schema": NOTHING,
    "portal:schema": READS,
    "portal:schema-edit": NOTHING,
    "portal:schemas": READS,
}
