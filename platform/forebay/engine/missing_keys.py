"""Fails the rows that have no key."""

import json
from collections import Counter
from dataclasses import replace

import polars as pl

from forebay.engine.errors import Code, DefinitionError, LoadError
from forebay.engine.keys import Key
from forebay.engine.plan import Fault, Plan
from forebay.engine.schema.compose import flatten
from forebay.engine.schema.fields import show_path
from forebay.engine.schema.parse import parse_schema
from forebay.engine.verdict import ERRORS, Verdict

REASON = "The dataset's key needs this value, but it is missing or empty."


class KeyRule:
    """Makes the key's fields, and the objects that hold them, required in `plan`."""

    def __init__(self, plan: Plan) -> None:
        self.plan, self.key = plan, None
        self._fields: set[str] = set()
        if not plan.key:
            return
        try:
            self.key = Key(plan.key, parse_schema(plan.schema))
        except DefinitionError as error:
            raise LoadError(Code.MAPPING, str(error)) from error
        self.plan = replace(plan, schema=dict(flatten(plan.schema)))
        for path in self.key.paths:
            node = self.plan.schema
            for depth, name in enumerate(path, 1):
                self._fields.add(show_path(path[:depth]))
                node["required"] = list(dict.fromkeys([*node.get("required", []), name]))
                # Copies, since a definition that is used twice may be one object.
                node["properties"] = dict(node["properties"])
                node["properties"][name] = dict(node["properties"][name])
                node = node["properties"][name]

    def explain(self, verdict: Verdict) -> Verdict:
        """Says that it is the key that requires them, as the schema may not."""
        if not any(self._is_missing(fault.code, fault.field) for fault in verdict.faults):
            return verdict
        texts = {text: self._errors(text) for text in verdict.rejected[ERRORS].unique()}
        rejected = verdict.rejected.with_columns(pl.col(ERRORS).replace(texts))
        return replace(verdict, rejected=rejected, faults=self.explain_faults(verdict.faults))

    def explain_faults(self, faults: Counter[Fault]) -> Counter[Fault]:
        explained = Counter[Fault]()
        for fault, rows in faults.items():
            is_key = self._is_missing(fault.code, fault.field)
            explained[replace(fault, reason=REASON) if is_key else fault] += rows
        return explained

    def _errors(self, text: str) -> str:
        return json.dumps(
            [
                [code, field, column, REASON if self._is_missing(code, field) else reason]
                for code, field, column, reason in json.loads(text)
            ]
        )

    def _is_missing(self, code: str, field: str) -> bool:
        return code == Code.REQUIRED and field in self._fields
