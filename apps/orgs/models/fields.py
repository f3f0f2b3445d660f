import json
from typing import Any

from django.db import models


class OrderedJSONField(models.Field):
    """JSON kept as text. PostgreSQL's jsonb would reorder a schema's fields."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Any:
        # An outer join gives NULL even for a column that cannot hold it.
        return None if value is None else json.loads(value)

    def get_prep_value(self, value: Any) -> str:
        return json.dumps(value)
