from tests.routes import READS

OPEN = {"api:token", "api:unknown"}
VIEWER = {
    "api:batch-meta": READS,
    "api:flow": READS,
    "api:flows": READS,
    "api:run": READS,
    "api:runs": READS,
}
