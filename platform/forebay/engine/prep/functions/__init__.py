"""One module per family. Importing a module registers its functions."""

from forebay.engine.prep.functions import choice, hashes, operators, text

__all__ = ["choice", "hashes", "operators", "text"]
