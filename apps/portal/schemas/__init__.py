"""The pages of schemas and field groups."""

from apps.portal.schemas.tree import TYPE_NAMES

__all__ = ["TYPE_NAMES"]
