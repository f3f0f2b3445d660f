from datetime import timedelta

from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.jobs.scope import every_sandbox
from apps.streams import landing  # noqa: F401 (it declares a kind of job)
from apps.streams.models import Receipt, Stream
from apps.streams.routes import now_ms
from apps.streams.spool import KEY_LIFETIME_MS


class SweepReceipts(JobKind):
    name = "streams.sweep"
    every = timedelta(minutes=10)
    is_errand = True

    def run(self, lease: Lease) -> None:
        # Keys expire in every sandbox at once. Small steps leave the database to the door.
        with every_sandbox():
            expired = Receipt.objects.filter(received_ms__lt=now_ms() - KEY_LIFETIME_MS)
            while Receipt.objects.filter(pk__in=expired.values("pk")[:2000]).delete()[0]:
                lease.touch()
            unwanted = Stream.objects.exclude(dataflow__state="draft").exclude(sealed_sample=b"")
            unwanted.update(sealed_sample=b"")
