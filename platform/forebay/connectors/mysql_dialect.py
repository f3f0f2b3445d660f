"""MySQL's way of writing a delta's bounds, and of finding the dates that are no dates."""

from datetime import UTC, date, datetime, timedelta
from functools import cache

from forebay.connectors.dialect import Dialect, Sql, bind, compose
from forebay.connectors.tables import Delta
from forebay.engine.sql_types import SqlColumn, SqlKind

_FIRST_YEAR = 1970


class MySQLDialect(Dialect):
    kind = "mysql"
    quote_mark = "`"

    def is_blank(self, column: SqlColumn) -> Sql:
        name = self.quote(column.name)
        if column.kind is SqlKind.INSTANT:
            return compose("{0} IS NULL OR {0} = '0000-00-00 00:00:00'", name)
        if column.kind is SqlKind.INTEGER:
            return compose("{} IS NULL", name)
        impossible = (
            "(MONTH({0}) = 0 OR DAYOFMONTH({0}) NOT BETWEEN 1 AND 28 "
            "AND DAYOFMONTH({0}) NOT BETWEEN 1 AND DAYOFMONTH(LAST_DAY({0})))"
        )
        if column.is_indexed:
            impossible += f" AND ({_between_months(column.kind, datetime.now(UTC).year + 2)})"
        return compose("{0} IS NULL OR {0} < '0001-01-01' OR " + impossible, name)

    def value(self, value: Delta) -> Sql:
        # pymysql drops a time's zone.
        if isinstance(value, datetime) and value.tzinfo:
            return bind(value.astimezone(UTC))
        return bind(value)


@cache
def _between_months(kind: SqlKind, end_year: int) -> str:
    """True of every impossible date, and of few others, in terms that an index can look up.

    2029-00-17, 2029-03-00 and 2029-02-31 each sort after one month's end and before the next
    month's start. Without this, finding them would read the whole table on every run.
    """
    midnight = " 23:59:59.999999" if kind is SqlKind.LOCAL_TIME else ""
    starts = (date(year, m, 1) for year in range(_FIRST_YEAR, end_year) for m in range(1, 13))
    gaps = (f"{{0}} > '{day - timedelta(1)}{midnight}' AND {{0}} < '{day}'" for day in starts)
    outside = (f"{{0}} < '{_FIRST_YEAR}-01-01'", f"{{0}} > '{end_year - 1}-12-01'")
    return " OR ".join((*outside, *gaps))
