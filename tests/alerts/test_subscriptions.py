from datetime import timedelta
from decimal import Decimal

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from apps.alerts import services
from apps.alerts.cleanup import dataflows_without_subscriber
from apps.alerts.destinations import add_destination
from apps.alerts.jobs import ForgetHistory
from apps.alerts.models import Delivery, Incident
from apps.alerts.rules import PROBLEMS
from apps.alerts.services import set_limit, set_subscriptions, switch_rule
from apps.dataflows.services import update_dataflow
from apps.jobs.services import enqueue
from apps.orgs.members import remove_member
from tests.alerts.receiving import minute, subjects
from tests.factories import (
    make_dataflow,
    make_dataset,
    make_member,
    make_organisation,
    operator,
    work,
)

HOUR = timedelta(hours=1)


def test_creator_hears_of_every_problem_unless_it_only_takes_uploads(dataflow, creator, tmp_path):
    def heard(dataflow):
        return set(dataflow.subscriptions.values_list("rule", flat=True))

    assert heard(make_dataflow(dataflow.sandbox, tmp_path, actor=creator)) == set(PROBLEMS)
    assert heard(dataflow) == {"failure", "error_rate", "expiry"}


def test_overlapping_subscriptions_send_one_message(load, smtp, dataflow, sandbox, creator):
    listed = add_destination(sandbox, "email", creator.user.email.upper(), actor=creator)[0]
    for subject in (dataflow.dataset, sandbox):
        for recipient in (creator.user, listed):
            set_subscriptions(subject, ["failure"], recipient=recipient, actor=creator)

    load(1, 1)

    assert (subjects(smtp), Delivery.objects.count()) == (["Run failed"], 2)


def test_dataset_covers_only_its_own_dataflows(load, smtp, dataflow, sandbox, creator):
    set_subscriptions(dataflow, [], actor=creator)
    near, far = make_member(sandbox, "viewer"), make_member(sandbox, "viewer")
    set_subscriptions(make_dataset(sandbox), ["failure"], actor=far)
    assert list(dataflows_without_subscriber()) == [dataflow]
    set_subscriptions(dataflow.dataset, ["failure"], actor=near)

    load(1, 1)

    assert [each["To"] for each in smtp.messages] == [near.user.email]
    assert not dataflows_without_subscriber()


def test_each_person_hears_only_of_their_own_rules(load, smtp, dataflow, creator, sandbox):
    viewer = make_member(sandbox, "viewer")
    set_subscriptions(dataflow, ["error_rate"], actor=viewer)

    load(7, 3)

    assert dict(zip([m["To"] for m in smtp.messages], subjects(smtp), strict=True)) == {
        creator.user.email: "Run failed",
        viewer.user.email: "Error rate exceeded",
    }


def test_only_those_who_manage_alerts_choose_for_others(dataflow, sandbox, creator):
    viewer = make_member(sandbox, "viewer")
    for attempt in (
        lambda: set_subscriptions(sandbox, ["start"], recipient=creator.user, actor=viewer),
        lambda: add_destination(sandbox, "email", "a@team.example", actor=viewer),
        lambda: switch_rule(sandbox, "failure", False, actor=viewer),
        lambda: set_limit(dataflow, "delay", Decimal(5), actor=viewer),
    ):
        with pytest.raises(PermissionDenied):
            attempt()
    stranger = make_member(make_organisation()).user
    with pytest.raises(ValidationError, match="may not see"):
        set_subscriptions(sandbox, ["start"], recipient=stranger, actor=creator)


def test_threshold_is_the_dataflows_then_the_sandboxs(load, smtp, dataflow, sandbox, creator):
    load(995, 5)
    assert smtp.messages == []
    assert load(994, 6).status == "success"

    set_limit(sandbox, "error_rate", Decimal(1), actor=creator)
    load(994, 6)
    set_limit(dataflow, "error_rate", Decimal(0), actor=creator)
    load(999, 1)

    opened = "Error rate exceeded"
    assert subjects(smtp) == [opened, f"Resolved: {opened}", opened]
    with pytest.raises(ValidationError, match="from 1 to 590"):
        set_limit(dataflow, "delay", Decimal(0), actor=creator)


def test_run_that_fails_resolves_nothing(load, dataflow, creator):
    load(95, 5)
    update_dataflow(dataflow, error_threshold=None, actor=creator)

    assert load(999, 1).status == "failed"

    assert not Incident.objects.exclude(resolved_at=None).exists()


def test_rule_that_is_switched_off_closes_and_stays_quiet(load, smtp, sandbox, creator):
    load(95, 5)

    switch_rule(sandbox, "error_rate", False, actor=creator)
    load(95, 5)

    assert (len(smtp.messages), Incident.objects.get().resolved_at is not None) == (1, True)


def test_start_and_success_are_news_that_gives_way_to_problems(load, smtp, dataflow, creator):
    load(1)
    assert not Incident.objects.exists()
    set_subscriptions(dataflow, ["start", "success", "failure"], actor=creator)

    for bad in (0, 1, 0):
        load(1, bad)

    assert subjects(smtp)[::2] == ["Run started"] * 3
    assert subjects(smtp)[1::2] == ["Run succeeded", "Run failed", "Resolved: Run failed"]


def test_reminders_come_only_if_asked_for_and_until_acknowledged(clock, load, smtp, sandbox):
    keen = make_member(sandbox)
    set_subscriptions(sandbox, ["failure"], channels=["email"], remind_hours=4, actor=keen)
    load(1, 1)

    for _ in range(3):
        clock(3 * HOUR)
        minute()
    services.acknowledge(Incident.objects.get(), actor=keen)
    clock(48 * HOUR)
    minute()
    load(1)

    assert subjects(smtp)[2:] == ["Still open: Run failed", *["Resolved: Run failed"] * 2]
    assert smtp.messages[2]["To"] == keen.user.email


def test_snooze_holds_back_new_incidents_until_it_ends(clock, load, smtp, creator):
    load(1, 1)
    services.snooze(Incident.objects.get(), 8 * HOUR, actor=creator)

    for bad in (0, 1, 0, 1):
        load(1, bad)
        minute()
    assert subjects(smtp) == ["Run failed", "Resolved: Run failed"]
    clock(8 * HOUR)
    minute()
    minute()

    assert (subjects(smtp)[2:], Incident.objects.filter(rule="failure").count()) == (
        ["Run failed"],
        3,
    )


def test_history_is_forgotten_ninety_days_after_it_is_resolved(clock, load):
    for bad in (1, 0, 1):
        load(1, bad)

    clock(timedelta(days=91))
    enqueue(ForgetHistory, 0, sandbox_id=None)
    work()

    assert Incident.objects.get(rule="failure").resolved_at is None


def test_removed_member_is_not_told_through_an_address_that_was_added(load, smtp, sandbox, creator):
    leaver = make_member(sandbox, "engineer")
    for address in (leaver.user.email, "on-call@team.example"):
        added, _ = add_destination(sandbox, "email", address, actor=leaver)
        set_subscriptions(sandbox, ["failure"], recipient=added, actor=leaver)

    remove_member(leaver.user.memberships.get(), actor=operator())
    load(1, 1)

    assert {each["To"] for each in smtp.messages} == {creator.user.email, "on-call@team.example"}


def test_creator_who_may_not_see_alerts_is_no_subscriber(sandbox, tmp_path):
    creator = make_member(sandbox, "", ["sources.manage", "datasets.manage"])

    dataflow = make_dataflow(sandbox, tmp_path, actor=creator)

    assert list(dataflows_without_subscriber()) == [dataflow]
