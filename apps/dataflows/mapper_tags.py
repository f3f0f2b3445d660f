"""The mapping that an uploaded batch's tags name."""

from collections.abc import Mapping, Sequence

from django.core.exceptions import ValidationError

from apps.dataflows.models import MappingVersion
from apps.datasets.models import Batch
from apps.datasets.uploads.plans import Rules
from apps.datasets.uploads.services import replay_batch
from apps.orgs.actors import Actor

TAG, ID, VERSION = "aep_sip_mapper", "mapping-set-id", "mapping-set-version"
Tags = Mapping[str, Sequence[str]]


def tagged_rules(tags: Tags) -> Rules | None:
    """Of the newest version, unless they name another."""
    if TAG not in tags:
        return None
    named = _named(tags)
    versions = _versions(named)
    if (number := named.get(VERSION)) is not None:
        versions = [each for each in versions if str(each.number) == number]
    if not versions:
        why = f'Name a mapping set of this sandbox: ["{ID}:<id>", "{VERSION}:<number>"].'
        raise ValidationError({f"tags.{TAG}": why})
    rules: Rules = versions[-1].rules
    return rules


def replay_upload(batch: Batch, *, actor: Actor) -> Batch:
    """Through the newest version of its mapping or, if that is deleted, the one that it had."""
    versions = _versions(_named(batch.origin.tags))
    return replay_batch(batch, versions[-1].rules if versions else None, actor=actor)


def _named(tags: Tags) -> dict[str, str]:
    pairs = (each.partition(":") for each in tags.get(TAG, ()))
    return {name.strip(): value.strip() for name, _, value in pairs}


def _versions(named: Mapping[str, str]) -> list[MappingVersion]:
    versions = MappingVersion.objects.filter(mapping__public_id=named.get(ID, ""))
    return list(versions.defer("rules").order_by("number"))
