from tests.routes import NOTHING, READS

OPEN = {
    "portal:start",
    "portal:sign-in",
    "portal:sign-in-link",
    "portal:sign-out",
    "portal:profile",
}
VIEWER = {
    "portal:audit": NOTHING,
    "portal:team": READS,
}
