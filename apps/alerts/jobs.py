from apps.alerts.channels import CHANNELS
from apps.alerts.models import Delivery
from apps.jobs.kinds import JobKind
from apps.jobs.lease import Lease
from apps.orgs.actors import Actor
from apps.orgs.permissions import Permission
from forebay.engine.errors import Failure


class Deliver(JobKind):
    name = "alerts.deliver"
    # A mail server may be down for three days.
    backoff = (5, 15, 60, 300, 900, *[3600] * 72)
    is_errand = True

    def run(self, lease: Lease) -> None:
        row = Delivery.objects.filter(pk=self.subject_id)
        if not (delivery := row.first()):
            return
        if not Actor(delivery.user).may(Permission.VIEW_ALERTS, delivery.sandbox):
            raise Failure("The recipient may no longer see this sandbox's alerts.")
        try:
            CHANNELS[delivery.channel].send(delivery)
        except Failure as failure:
            row.update(note=failure.message)
            raise
        row.update(state=Delivery.State.SENT, note="")

    def give_up(self, failure: Failure) -> None:
        row = Delivery.objects.filter(pk=self.subject_id)
        row.update(state=Delivery.State.NOT_SENT, note=failure.message)
