"""How the API's routes are stated, for the tests of boundaries and of odd input.

Each `api_*.py` beside this file has `CALLS`, with at least one valid request for every method of
its routes. It may have `extend(world)`, which adds resources with the world's sandbox in scope.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

OPEN = {"token", "unknown", "reference", "openapi"}
# An inlet names its own sandbox, and says who may send. See tests/streams/test_access.py.
OPEN |= {"collect", "collect-batch", "import-collect", "import-collect-batch"}


@dataclass(frozen=True)
class Call:
    """`ask(world)` gives any of `path`, `query`, `headers` and `body` (JSON or bytes). Whatever
    differs in it from one world to another is taken for an id, so keep the rest constant.
    """

    route: str
    method: str = "get"
    ask: Callable = field(default=lambda world: {})
    # Whether a viewer may make it. By default they may GET, and nothing else.
    viewer: bool | None = None
    # Where another tenant's id finds nothing or is ignored, and is not refused: "query.dataSet".
    filters: tuple[str, ...] = ()
    # Whether its ids belong to the organisation, and so hold in all of its sandboxes.
    shared: bool = False

    def __str__(self):
        return f"{self.method}-{self.route}"


def services():
    paths = sorted(Path(__file__).parent.glob("api_*.py"))
    return [import_module(f"tests.routes.{path.stem}") for path in paths]


def by_id(**kinds):
    """Asks for a path whose arguments are these resources of the world."""
    return lambda world: {
        "path": {name: getattr(world, kind).public_id for name, kind in kinds.items()}
    }
