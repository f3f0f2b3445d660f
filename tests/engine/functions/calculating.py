import polars as pl

from forebay.engine.prep.compiler import Compiler
from forebay.engine.prep.sources import readings
from forebay.engine.prep.syntax import parse

FAILS = "<fails>"


def calculate(source, **columns):
    """The expression's value in each row of the columns."""
    rows = pl.DataFrame(columns or {"_": [0]})
    compiler = Compiler(rows.schema, readings("json"))
    output = compiler.output(parse(source))
    failure = pl.lit(None) if output.failure is None else output.failure
    results = compiler.run(rows).select(value=output.expr, failure=failure)
    return [FAILS if failure else value for value, failure in results.rows()]
