"""The bases of everything that lives in a sandbox."""

from collections.abc import Iterable
from secrets import token_hex
from typing import Any, ClassVar, Self, TypeVar

from django.db import models
from django.utils import timezone
from django.utils.text import slugify

from apps.jobs.scope import ScopeError, current_scope
from apps.orgs.models.access import ApiClient
from apps.orgs.models.tenants import Sandbox, User, new_uuid

M = TypeVar("M", bound=models.Model)


class SandboxManager(models.Manager[M]):
    """Sees only the sandbox in scope, and raises if there is none."""

    def get_queryset(self) -> models.QuerySet[M]:
        rows, sandbox_id = super().get_queryset(), current_scope()
        return rows if sandbox_id == "every" else rows.filter(sandbox=sandbox_id)

    def bulk_create(self, objs: Iterable[Any], *args: Any, **kwargs: Any) -> list[M]:
        rows = list(objs)
        for row in rows:
            row.check_boundary()
        return super().bulk_create(rows, *args, **kwargs)


class Scoped(models.Model):
    """A row that can be read and written only while its sandbox is in scope."""

    sandbox = models.ForeignKey(Sandbox, models.PROTECT, related_name="+")

    objects: ClassVar[SandboxManager[Self]] = SandboxManager()

    class Meta:
        abstract = True

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.check_boundary()
        super().save(*args, **kwargs)

    def check_boundary(self) -> None:
        if current_scope() not in ("every", self.sandbox_id):
            raise ScopeError(f"This {self._meta.verbose_name}'s sandbox is not in scope.")
        for field in self._meta.concrete_fields:
            if isinstance(field.related_model, type) and issubclass(field.related_model, Scoped):
                related = getattr(self, field.name)
                if related is not None and related.sandbox_id != self.sandbox_id:
                    raise ScopeError(f"The {field.verbose_name} is in another sandbox.")


class Part(Scoped):
    """One of very many rows that are found through their parent."""

    # Given this index, SQLite would often read a whole sandbox by it, instead of one parent's rows.
    sandbox = models.ForeignKey(Sandbox, models.PROTECT, related_name="+", db_index=False)

    class Meta:
        abstract = True


class Resource(Scoped):
    """A row that users and API clients refer to."""

    public_id = models.CharField(max_length=64, unique=True, blank=True, editable=False)
    revision = models.PositiveIntegerField(default=0, editable=False)
    created_at = models.DateTimeField(default=timezone.now, editable=False)
    updated_at = models.DateTimeField(auto_now=True)
    created_by = models.ForeignKey(User, models.SET_NULL, "+", null=True, blank=True)
    updated_by = models.ForeignKey(User, models.SET_NULL, "+", null=True, blank=True)
    created_client = models.ForeignKey(ApiClient, models.SET_NULL, "+", null=True, blank=True)
    updated_client = models.ForeignKey(ApiClient, models.SET_NULL, "+", null=True, blank=True)

    # How many hex digits the public id has on the wire. 0 makes it a UUID.
    id_digits: ClassVar[int] = 0

    class Meta:
        abstract = True

    def __str__(self) -> str:
        return self.public_id

    def save(self, *args: Any, **kwargs: Any) -> None:
        if not self.public_id:
            self.public_id = token_hex(self.id_digits // 2) if self.id_digits else new_uuid()
        self.revision += 1
        super().save(*args, **kwargs)


class NamedResource(Resource):
    name = models.CharField(max_length=200)
    slug = models.CharField(max_length=100, blank=True, editable=False)
    description = models.TextField(blank=True)

    class Meta:
        abstract = True
        constraints = [
            models.UniqueConstraint(fields=["sandbox", "slug"], name="%(class)s_slug_is_unique")
        ]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.slug = self.slug or self._free_slug()
        super().save(*args, **kwargs)

    def _free_slug(self) -> str:
        words = slugify(self.name.replace(".", " ").replace("/", " ")).replace("-", "_")
        stem = words[:80] or str(self._meta.model_name)
        similar = type(self).objects.filter(sandbox=self.sandbox_id, slug__startswith=stem)
        taken = set(similar.values_list("slug", flat=True))
        candidates = (stem, *(f"{stem}_{n}" for n in range(2, len(taken) + 2)))
        return next(slug for slug in candidates if slug not in taken)
