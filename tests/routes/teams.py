from tests.routes import NOTHING

OPEN = {
    "portal:start",
    "portal:sign-in",
    "portal:sign-in-link",
    "portal:sign-out",
    "portal:profile",
}
VIEWER = {
    "portal:audit": NOTHING,
}
