"""The buttons that answer a change in a run's source columns."""

import re

from django.http import HttpResponse

from apps.dataflows import remedies
from apps.dataflows.models import Run
from apps.orgs.permissions import Permission
from apps.portal.runs import RunAction

_EXTENDS = (Permission.MANAGE_SOURCES, Permission.MANAGE_SCHEMAS)


class Remedy(RunAction):
    @property
    def column(self) -> str:
        return self.posted("column")

    def posted(self, name: str) -> str:
        """A browser sends each line break in a column's name as CRLF."""
        text, run = self.request.POST.get(name, ""), self.run
        known = (*run.new_columns, *run.vanished_columns, *run.retyped_fields)
        return next((each for each in known if re.sub(r"\r\n?|\n", "\r\n", each) == text), text)

    def follow(self, run: Run | None, done: str) -> HttpResponse:
        if run:
            return self.go("run", run, saying=done)
        again = "Uploaded files are not kept, so upload the same file again. It replaces its rows."
        return self.go("dataflow", self.run.dataflow, saying=f"{done} {again}")


class AddColumn(Remedy):
    post_needs = _EXTENDS

    def perform(self) -> HttpResponse:
        hashed = "hashed" in self.request.POST
        run = remedies.add_column(self.run, self.column, hashed=hashed, actor=self.actor)
        how = ", hashed," * hashed
        return self.follow(run, f"{self.column} is added{how} as its rows are loaded.")


class IgnoreColumn(Remedy):
    def perform(self) -> HttpResponse:
        remedies.ignore_column(self.run, self.column, actor=self.actor)
        return self.go("run", self.run, saying=f"Later runs will not report {self.column}.")


class AcceptRename(Remedy):
    def perform(self) -> HttpResponse:
        name = self.posted("new_name")
        run = remedies.accept_rename(self.run, self.column, name, actor=self.actor)
        return self.follow(run, f"The source may now have either {self.column} or {name}.")


class MakeOptional(Remedy):
    def perform(self) -> HttpResponse:
        run = remedies.make_optional(self.run, self.column, actor=self.actor)
        return self.go("run", run or self.run, saying=f"The source may now lack {self.column}.")


class WidenField(Remedy):
    post_needs = (*_EXTENDS, Permission.VIEW_DATASETS)

    def perform(self) -> HttpResponse:
        field = self.posted("field")
        run = remedies.widen_field(self.run, field, actor=self.actor)
        return self.follow(run, f"{field} now has a wider type.")
