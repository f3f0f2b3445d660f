"""A dataset's key: which fields it may name, and their values in a row."""

from collections.abc import Sequence

import polars as pl

from forebay.engine.errors import DefinitionError
from forebay.engine.nesting import children
from forebay.engine.prep.tree import suggestion
from forebay.engine.schema.fields import EACH, NESTED, Field, Path, show_path

MAX_KEY_FIELDS = 32


class Key:
    """Refuses names that are not single values outside arrays and maps."""

    def __init__(self, names: Sequence[str], root: Field) -> None:
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            raise DefinitionError("A key is a list of the schema's fields.")
        if len(names) > MAX_KEY_FIELDS:
            raise DefinitionError(f"A key has at most {MAX_KEY_FIELDS} fields.")
        if len(set(names)) < len(names):
            raise DefinitionError("A key names each field only once.")
        fields = {show_path(path): (path, field) for path, field in root.walk()} if names else {}
        self.paths: list[Path] = []
        for name in names:
            if name not in fields:
                nearest = suggestion(name, fields)
                raise DefinitionError(f"The key {name} is not a field of the schema{nearest}")
            path, field = fields[name]
            if EACH in path or field.kind in NESTED:
                raise DefinitionError(
                    f"The key {name} must be a single value that is not in an array or a map."
                )
            self.paths.append(path)
        self.fields = [fields[name][1] for name in names]
        self.columns = [f"key{number}" for number in range(len(names))]

    def values(self, records: pl.DataFrame) -> pl.DataFrame:
        """A flat column for each field of the key."""
        found = {}
        for column, (first, *rest) in zip(self.columns, self.paths, strict=True):
            values = records.get_column(first).alias("")
            for step in rest:
                values = children(values)[step]
            found[column] = values
        return pl.DataFrame(found)
