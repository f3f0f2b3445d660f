"""Compiles a row filter in the mapping language to SQL."""

from forebay.connectors.dialect import Dialect, Sql
from forebay.connectors.tables import Query
from forebay.engine.errors import DefinitionError


def compile_condition(query: Query, dialect: Dialect) -> Sql:
    raise DefinitionError("a database cannot evaluate this filter.")
