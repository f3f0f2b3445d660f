"""The files that the made-up shop exports. Each follows from its feed and its number alone."""

import csv
import io
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from random import Random

from django.conf import settings
from django.utils import timezone

from apps.orgs.models import Sandbox

HISTORY = timedelta(days=6)
DAY = timedelta(days=1)
# The history ends this long before the sandbox was made, so that none of it lies in the future.
MARGIN = timedelta(minutes=10)
MEMBERS = 2400
CITIES = ("Leeds", "Lyon", "Malmö", "Porto", "Gdańsk", "Turin", "Cork", "Graz")
_GOODS = ("kettle", "lamp", "blanket", "teapot", "stool", "vase", "clock", "basket")
_COLOURS = ("Amber", "Slate", "Moss", "Chalk", "Indigo")

Row = dict[str, object]


def files_root() -> Path:
    """Beside Forebay's home, since no source may lie inside it."""
    return Path(f"{settings.FOREBAY_HOME}-demo")


def folder_of(sandbox: Sandbox) -> Path:
    return files_root() / sandbox.public_id[:8]


def start_of(sandbox: Sandbox) -> datetime:
    return (sandbox.created_at - HISTORY - MARGIN).replace(second=0, microsecond=0)


def as_csv(rows: Sequence[Row]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


@dataclass(frozen=True)
class Feed:
    name: str
    every: timedelta
    rows: Callable[[Random, int, datetime], Iterator[Row]]

    def export(self, sandbox: Sandbox) -> None:
        """Writes the files that are due and missing, as far back as the history goes."""
        folder, start = folder_of(sandbox) / self.name, start_of(sandbox)
        last = (timezone.now() - start) // self.every
        for number in range(max(0, last - HISTORY // self.every), last + 1):
            at = start + number * self.every
            path = folder / f"{self.name}_{at:%Y-%m-%d_%H%M}.csv"
            if not path.exists():
                # Written outside the folder, so that no run sees half of it.
                draft = folder.with_suffix(".part")
                draft.write_bytes(as_csv(list(self.rows(Random(number), number, at))))
                os.utime(draft, (at.timestamp(), at.timestamp()))
                draft.replace(path)


def email(member: int) -> str:
    return f"member{member}@shop.example"


def sku(chance: Random) -> str:
    return f"{chance.randrange(400):05}"


def _orders(chance: Random, number: int, at: datetime) -> Iterator[Row]:
    for line in range(chance.randint(450, 950)):
        placed = at - ORDERS.every * chance.random()
        yield {
            "order_id": f"W{number:04}-{line:04}",
            "placed_at": placed.isoformat(timespec="seconds"),
            "email": email(chance.randrange(MEMBERS)),
            "sku": sku(chance),
            "quantity": chance.choice((1, 1, 1, 2, 3)),
            "total": f"{chance.uniform(6, 240):.2f}",
            "city": chance.choice(CITIES),
        }


def _members(chance: Random, number: int, at: datetime) -> Iterator[Row]:
    """Those whose points changed. From the fifth day on, one till adds a unit to them."""
    for member in sorted(chance.sample(range(MEMBERS), chance.randint(700, 1000))):
        points = chance.randrange(5000)
        yield {
            "member_id": f"M{member:05}",
            "email": email(member),
            "tier": ("bronze", "silver", "gold")[points // 1700],
            "points": f"{points} pts" if number >= 4 and chance.random() < 0.03 else points,
            "city": CITIES[member % len(CITIES)],
        }


def _products(chance: Random, number: int, at: datetime) -> Iterator[Row]:
    """On the last day of the history, the supplier renames a column."""
    price = "price" if number < HISTORY // DAY else "unit_price"
    for product in range(400):
        yield {
            "sku": f"{product:05}",
            "name": f"{_COLOURS[product % 5]} {_GOODS[product // 5 % 8]} no. {product // 40 + 1}",
            price: f"{6 + product * 37 % 74}.95",
            "in_stock": chance.randrange(300),
        }


ORDERS = Feed("orders", timedelta(hours=6), _orders)
LOYALTY = Feed("loyalty", DAY, _members)
PRODUCTS = Feed("products", DAY, _products)


def export_due(sandbox: Sandbox) -> None:
    """Keeps the schedules fed. A feed whose folder is gone, or was never made, has ended."""
    for feed in (ORDERS, LOYALTY, PRODUCTS):
        if (folder_of(sandbox) / feed.name).is_dir():
            feed.export(sandbox)
