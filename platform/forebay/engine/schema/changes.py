"""Which changes a schema may take once it holds data: those that leave every stored row valid."""

from collections.abc import Iterator
from decimal import Decimal

from forebay.engine.errors import DefinitionError
from forebay.engine.schema.fields import INTEGER_BITS, NESTED, Field, Kind, Path, show_path

_LOWER = ("minimum", "exclusive_minimum", "min_length")
_UPPER = ("maximum", "exclusive_maximum", "max_length")


def check_change(old: Field, new: Field, because: str = "holds data") -> None:
    if refusals := list(_refusals(old, new, ())):
        raise DefinitionError(f"This schema {because}, so {'; '.join(refusals[:10])}.")


def _refusals(old: Field, new: Field, path: Path) -> Iterator[str]:
    name = show_path(path)
    if not _holds(new, old):
        yield f"{name} cannot change from {old.kind} to a {new.kind} that may not hold its values"
        return
    if _narrows(old, new):
        yield f"{name} cannot allow fewer values than before"
    kept = {member.name: member for member in new.members}
    for member in old.members:
        if member.name in kept:
            yield from _refusals(member, kept[member.name], (*path, member.name))
        else:
            yield f"{show_path((*path, member.name))} cannot be removed, renamed or moved"


def _holds(new: Field, old: Field) -> bool:
    if new.kind is Kind.STRING:
        return old.kind not in NESTED
    if old.kind in INTEGER_BITS and new.kind in INTEGER_BITS:
        return INTEGER_BITS[new.kind] >= INTEGER_BITS[old.kind]
    if new.kind is Kind.DECIMAL and (old.kind is Kind.DECIMAL or old.kind in INTEGER_BITS):
        return new.scale >= old.scale and new.precision - new.scale >= _whole_digits(old)
    return new.kind is old.kind


def _whole_digits(field: Field) -> int:
    if field.kind is Kind.DECIMAL:
        return field.precision - field.scale
    limit = Decimal(2 ** (INTEGER_BITS[field.kind] - 1))
    bounds = (limit if bound is None else abs(bound) for bound in (field.minimum, field.maximum))
    return len(str(int(min(max(bounds), limit))))


def _narrows(old: Field, new: Field) -> bool:
    if new.enum is not None and (old.enum is None or not set(old.enum) <= set(new.enum)):
        return True
    if new.pattern not in (None, old.pattern) or new.format not in (None, old.format):
        return True
    for limit in _LOWER + _UPPER:
        before, after = getattr(old, limit), getattr(new, limit)
        if after is not None and (
            before is None or (after > before if limit in _LOWER else after < before)
        ):
            return True
    return False
