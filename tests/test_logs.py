import logging
import sys

from forebay.logs import ValueFreeFormatter


def test_logged_exception_shows_where_it_arose_but_not_the_value():
    value = "ida@" + "shop.example"
    try:
        int(value)
    except ValueError:
        record = logging.makeLogRecord({"msg": "Failed", "exc_info": sys.exc_info()})

    line = ValueFreeFormatter().format(record)

    assert "ValueError" in line
    assert "int(value)" in line
    assert value not in line
