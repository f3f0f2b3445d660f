"""An inlet's hourly counts. The door gathers them in memory, so a request costs no write."""

import atexit
import logging
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import UTC, datetime

from django.db import close_old_connections, transaction
from django.db.models import F
from django.utils import timezone

from apps.jobs.scope import scope
from apps.sources.models import Account
from apps.streams.models import InletCount
from apps.streams.routes import Route

logger = logging.getLogger(__name__)

FLUSH_SECONDS = 2

_lock = threading.Lock()
# By sandbox, inlet id and the hour's first second.
_gathered: defaultdict[tuple[int, str, int], Counter[str]] = defaultdict(Counter)


def this_hour() -> datetime:
    return timezone.now().replace(minute=0, second=0, microsecond=0)


def note(route: Route, **amounts: int) -> None:
    with _lock:
        counts = _gathered[route.sandbox.pk, route.public_id, int(time.time()) // 3600 * 3600]
        for name, amount in amounts.items():
            counts[name] += amount


def add(inlet: Account, hour: datetime, amounts: Mapping[str, int]) -> None:
    row, _ = InletCount.objects.get_or_create(sandbox=inlet.sandbox, account=inlet, hour=hour)
    InletCount.objects.filter(pk=row.pk).update(**{n: F(n) + by for n, by in amounts.items()})


def flush() -> None:
    """What cannot be written now is kept for the next time."""
    for key in list(_gathered):
        sandbox, public_id, second = key
        with _lock:
            amounts = _gathered.pop(key, None)
        try:
            with scope(sandbox), transaction.atomic():
                if amounts and (inlet := Account.objects.filter(public_id=public_id).first()):
                    add(inlet, datetime.fromtimestamp(second, UTC), amounts)
        except Exception:
            with _lock:
                _gathered[key].update(amounts)
            raise


def keep_flushing() -> None:
    """For as long as this process serves requests."""

    def loop() -> None:
        while True:
            time.sleep(FLUSH_SECONDS)
            try:
                flush()
            except Exception:
                logger.warning("Could not save the inlets' counts", exc_info=True)
            close_old_connections()

    threading.Thread(target=loop, daemon=True).start()
    atexit.register(flush)
