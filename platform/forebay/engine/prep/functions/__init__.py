"""One module per family. Importing a module registers its functions."""

from forebay.engine.prep.functions import (
    agents,
    analytics,
    choice,
    dates,
    hashes,
    operators,
    text,
    urls,
)

__all__ = ["agents", "analytics", "choice", "dates", "hashes", "operators", "text", "urls"]
