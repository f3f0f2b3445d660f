"""Applies destinations, the settings of rules, and subscriptions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from apps.alerts import services
from apps.alerts.channels import CHANNELS, PERSONAL
from apps.alerts.destinations import add_destination, point_at
from apps.alerts.models import Destination
from apps.alerts.rules import Rule
from apps.dataflows.models import Dataflow
from apps.orgs.actors import Actor
from apps.orgs.models import Sandbox, User
from apps.orgs.permissions import Permission
from forebay.cli.as_code import dumping, shapes
from forebay.cli.as_code.mistakes import Mistake, Place, at, choices
from forebay.cli.as_code.plan import KEPT, ONLY_HERE, SKIPPED, Plan, Step, differences
from forebay.cli.as_code.portable import destinations_by_name, url_variable
from forebay.cli.as_code.writing import plain


def apply_destinations(plan: Plan, wanted: Mapping[str, shapes.DestinationSpec]) -> None:
    readers: dict[str, str] = {}
    for name, spec in wanted.items():
        place = ("destinations", name)
        known = [kind for kind, each in CHANNELS.items() if each.asks_for]
        if spec.channel not in known:
            why = f"This is not a channel. {choices(spec.channel, known)}"
            raise Mistake((*place, "channel"), why)
        if not name:
            raise Mistake(place, "A destination needs a name.")
        if spec.channel != "email" and spec.address:
            why = f"A webhook's URL is a secret. Set {url_variable(name)} instead."
            raise Mistake((*place, "address"), why)
        if spec.channel != "email" and readers.setdefault(url_variable(name), name) != name:
            why = f"{readers[url_variable(name)]} also reads {url_variable(name)}. Rename one."
            raise Mistake(place, why)
        _apply_destination(plan, name, spec)


def _apply_destination(plan: Plan, name: str, spec: shapes.DestinationSpec) -> None:
    def look() -> object:
        return (row := destinations_by_name().get(name)) and dumping.destination_spec(row)

    place, old = ("destinations", name), destinations_by_name().get(name)
    is_email, variable = spec.channel == "email", url_variable(name)
    given = spec.address if is_email else plan.environment.get(variable, "").strip()
    if old and name not in plan.updates:
        wanted = shapes.DestinationSpec(channel=spec.channel, address=spec.address.lower())
        if found := list(differences(plain(look()), plain(wanted))):
            advice = f"To make these changes, add --update {name}"
            plan.steps.append(Step(KEPT, place, [*found, advice]))
            return
    with plan.step(place, look) as step:
        if old and name not in plan.updates:
            return
        if old and old.channel != spec.channel:
            raise Mistake((*place, "channel"), f"It keeps its channel, here {old.channel}.")
        if not given:
            raise Mistake(place, "Give its address." if is_email else f"Set {variable}.")
        secret = ""
        if not old:
            _, secret = add_destination(
                plan.sandbox, spec.channel, given, name=name, actor=plan.actor
            )
        elif is_email or given != old.open_secrets()["url"]:
            secret = point_at(old, given, actor=plan.actor)
            step.details += [] if is_email else [f"url: a new one, at {old.address}"]
        if secret:
            plan.signing_secrets[name] = secret


def apply_alerts(
    plan: Plan, subject: Dataflow | Sandbox, spec: shapes.AlertsSpec, place: Place, *, is_new: bool
) -> None:
    for rule in (*spec.rules, *dumping.alerts_spec(subject).rules):
        _check_rule(rule, (*place, "rules", rule))
        wanted = spec.rules.get(rule, shapes.RuleSpec())
        with at(*place, "rules", rule):
            services.switch_rule(subject, rule, wanted.enabled, actor=plan.actor)
            services.set_limit(subject, rule, wanted.threshold, actor=plan.actor)
    if spec.subscribers is not None:
        apply_subscribers(plan, subject, spec.subscribers, (*place, "subscribers"), is_new=is_new)


def apply_subscribers(
    plan: Plan,
    subject: services.Subject,
    specs: Sequence[shapes.SubscriberSpec],
    place: Place,
    *,
    is_new: bool = False,
) -> None:
    """Those whom the file does not name stay subscribed."""
    wanted = defaultdict(list)
    for number, spec in enumerate(specs):
        for rank, rule in enumerate(spec.rules):
            _check_rule(rule, (*place, number, "rules", rank))
        if recipient := _recipient(plan, spec, (*place, number)):
            wanted[recipient].append((number, spec))
    # A new dataflow's creator hears of it, unless the file says who does, or that nobody is to.
    if is_new and (wanted or not specs):
        services.set_subscriptions(subject, [], actor=plan.actor)
    for recipient, entries in wanted.items():
        with at(*place, entries[0][0]):
            _subscribe(plan, subject, recipient, [spec for _, spec in entries], place)
    if not is_new:
        present = {each.recipient for each in services.subscriptions_of(subject)}
        if others := sorted(map(str, present - wanted.keys())):
            plan.steps.append(Step(ONLY_HERE, place, others))


def _subscribe(
    plan: Plan,
    subject: services.Subject,
    recipient: services.Recipient,
    specs: list[shapes.SubscriberSpec],
    place: Place,
) -> None:
    usual = [recipient.channel] if isinstance(recipient, Destination) else list(PERSONAL)
    hours = {spec.remind_hours for spec in specs} - {None}
    rules = [rule for spec in specs for rule in spec.rules]
    if len(hours) > 1 or len(set(rules)) < len(rules):
        raise Mistake(place, f"Give {recipient} each rule once, and one value of remind_hours.")
    services.set_subscriptions(
        subject,
        [rule for spec in specs if spec.remind_hours in (hours or {None}) for rule in spec.rules],
        recipient=recipient,
        channels=usual,
        remind_hours=next(iter(hours), None),
        actor=plan.actor,
    )
    for spec in specs:
        channels = usual if spec.channels is None else spec.channels
        for rule in spec.rules:
            services.set_channels(subject, rule, recipient, channels, actor=plan.actor)


def _recipient(plan: Plan, spec: shapes.SubscriberSpec, place: Place) -> services.Recipient | None:
    if bool(spec.member) == bool(spec.destination):
        raise Mistake(place, "Give either a member or a destination.")
    if spec.destination:
        known = destinations_by_name()
        if spec.destination not in known:
            why = f"Neither the file nor the sandbox has it. {choices(spec.destination, known)}"
            raise Mistake((*place, "destination"), why)
        return known[spec.destination]
    if spec.member == shapes.OPERATOR:
        return plan.actor.user
    user = User.objects.filter(email=spec.member.lower()).first()
    if user and Actor(user).may(Permission.VIEW_ALERTS, plan.sandbox):
        return user
    # Writing to the address anyway would tell an outsider about this sandbox.
    why = f"{spec.member} is not a member who may see this sandbox's alerts"
    plan.steps.append(Step(SKIPPED, place, [why]))
    return None


def _check_rule(rule: str, place: Place) -> None:
    if rule not in Rule.values:
        raise Mistake(place, f"This is not a rule. {choices(rule, Rule.values)}")
