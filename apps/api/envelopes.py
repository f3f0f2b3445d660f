"""How each of AEP's services wraps a page."""

from collections.abc import Mapping
from typing import Any, Generic, NotRequired, TypedDict, TypeVar, cast

from apps.api.paging import Page
from apps.api.wire import Link, W, link, present

T = TypeVar("T")


class Links(TypedDict, total=False):
    self: Link
    next: Link


class PageSize(TypedDict):
    limit: int
    count: int


class RegistryPlace(TypedDict):
    orderby: str
    next: str | None
    count: int


class RegistryLinks(TypedDict):
    next: Link | None


class RegistryPage(TypedDict, Generic[T]):
    results: list[T]
    _page: RegistryPlace
    _links: RegistryLinks


class Items(TypedDict, Generic[T]):
    items: list[T]


class FlowPage(TypedDict, Generic[T]):
    items: list[T]
    _links: Links
    count: NotRequired[int | None]


class DataPage(TypedDict, Generic[T]):
    data: list[T]
    _page: PageSize
    _links: NotRequired[Links | None]


def next_link(page: Page[Any], **changes: object) -> Link:
    """The same call again, from the next offset unless `changes` say otherwise."""
    query = page.query.copy()
    for name, value in {"start": page.next_start, "limit": page.limit, **changes}.items():
        query[name] = str(value)
    return link(f"{page.path}?{query.urlencode()}")


def offset_links(page: Page[Any]) -> Links:
    return {"next": next_link(page)} if page.next_token else {}


def page_size(page: Page[Any]) -> PageSize:
    return {"limit": page.limit, "count": len(page.rows)}


def registry_page(page: Page[Any], items: list[T]) -> RegistryPage[T]:
    token = page.next_token
    return {
        "results": items,
        "_page": {"orderby": page.order, "next": token, "count": len(items)},
        "_links": {"next": next_link(page, start=token) if token else None},
    }


def catalog_page(items: Mapping[str, W], properties: str = "") -> dict[str, W]:
    """Keyed by id. `properties` cuts each to the keys named, so their shape is `total=False`."""
    kept = {name.strip().partition(".")[0] for name in properties.split(",")} - {""}
    return {
        key: cast(W, {name: each for name, each in item.items() if not kept or name in kept})
        for key, item in items.items()
    }


def flow_page(page: Page[Any], items: list[T]) -> FlowPage[T]:
    # Relative, and with a single =, which is how aepp takes it apart.
    href = f"/{page.path.rpartition('/')[2]}?continuationToken={page.next_token}"
    links: Links = {"next": {"href": href}} if page.next_token else {}
    reply: FlowPage[T] = {"items": items, "_links": links, "count": page.total}
    return present(reply)


def data_page(page: Page[Any], items: list[T]) -> DataPage[T]:
    """For Data Access and Data Prep."""
    links = offset_links(page) or None
    reply: DataPage[T] = {"data": items, "_page": page_size(page), "_links": links}
    return present(reply)
