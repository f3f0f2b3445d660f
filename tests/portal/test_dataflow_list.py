import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from apps.dataflows.lifecycle import disable_dataflow
from apps.dataflows.models import Dataflow, Run
from apps.dataflows.schedules import set_schedule
from apps.dataflows.services import create_draft, set_tags
from apps.portal.base import path_to
from apps.portal.flows.listing import Dataflows
from apps.sources.uploads import create_upload_selection
from tests import factories


def names(visitor, **query):
    rows = visitor.open("dataflows", **query).response.context["rows"]
    return sorted(dataflow.name for dataflow, _ in rows)


def ask(visitor, verb, *dataflows, **query):
    return visitor.open(f"dataflows-{verb}", chosen=[each.public_id for each in dataflows], **query)


def confirm(visitor, **answers):
    address = f"{visitor.path}?{visitor.response.request['QUERY_STRING']}"
    return visitor._land(visitor.client.post(address, answers, follow=True))


def draft(visitor):
    selection = create_upload_selection(visitor.sandbox, actor=visitor.actor)
    return create_draft(selection, "Unfinished", actor=visitor.actor)


def test_each_filter_finds_its_dataflows(admin, load):
    good = load(1, name="Årlig", actor=admin.actor).dataflow
    bad = load(1, 1, name="Broken").dataflow
    draft(admin)
    set_tags(good, ["Finance", "daily"], actor=admin.actor)
    set_tags(bad, ["finance"], actor=admin.actor)
    disable_dataflow(bad, actor=admin.actor)
    bad.subscriptions.all().delete()
    Dataflow.objects.filter(pk=bad.pk).update(
        created_at="2020-03-01T23:00Z", updated_at="2021-03-01T23:00Z"
    )

    for query, expected in [
        ({"search": "åRL"}, ["Årlig"]),
        ({"source": "upload"}, ["Unfinished"]),
        ({"state": "disabled"}, ["Broken"]),
        ({"last_run": "failed"}, ["Broken"]),
        ({"last_run": "none"}, ["Unfinished"]),
        ({"account": bad.selection.account.public_id}, ["Broken"]),
        ({"dataset": good.dataset.public_id}, ["Årlig"]),
        ({"dataset": "members"}, ["Broken", "Årlig"]),
        ({"creator": admin.actor.user.email}, ["Unfinished", "Årlig"]),
        ({"created_from": "2020-03-01", "created_to": "2020-03-01"}, ["Broken"]),
        ({"modified_from": "2021-03-02"}, ["Unfinished", "Årlig"]),
        ({"tag": ["FINANCE", "daily"]}, ["Broken", "Årlig"]),
        ({"tag": ["FINANCE", "daily"], "all_tags": "on"}, ["Årlig"]),
        ({"tag": "unknown\0"}, []),
        ({"no_subscriber": "on"}, ["Broken"]),
        ({"created_from": "soon"}, []),
    ]:
        assert names(admin, **query) == expected, query
    assert "Created from: Enter a valid date" in admin.text
    assert admin.open("dataflows").text.count("No subscriber") == 1
    assert "Resume" in admin.text
    assert "Nobody is told if this dataflow fails" in admin.open("dataflow", bad).text


def test_paging_keeps_the_filters(admin, monkeypatch):
    monkeypatch.setattr(Dataflows, "page_size", 2)
    first, *_ = [draft(admin) for _ in range(3)]

    page = admin.open("dataflows", state="draft").response.context["next_page"]

    assert "?state=draft&amp;page=" in admin.markup
    assert admin.open("dataflows", page=page).response.context["rows"] == [(first, None)]


def test_ticked_dataflows_are_disabled_and_enabled_after_a_question(admin, load):
    chosen = [load(1).dataflow, load(1).dataflow, draft(admin)]
    other, here = load(1).dataflow, path_to(admin.sandbox, "runs")

    assert "Disable 2 dataflows?" in ask(admin, "disable", *chosen, next=here).text
    assert "1 other that you ticked is not enabled" in admin.text
    assert not Dataflow.objects.filter(state="disabled").exists()
    assert "2 dataflows are disabled" in confirm(admin, reason="Paused for <March>.").text
    assert admin.path == here
    assert "so it does not run. Paused for <March>." in admin.open("dataflow", chosen[0]).text
    assert "Run now" not in admin.text
    assert admin.open("dataflow-mapping", chosen[0]).response.status_code == 200

    confirm(ask(admin, "enable", chosen[0], other, next="https://elsewhere.example/"))

    assert admin.path == path_to(admin.sandbox, "dataflows")
    assert list(Dataflow.objects.filter(state="disabled")) == [chosen[1]]
    assert "nothing to enable" in ask(admin, "enable", other).text
    assert "Tick at least one" in admin.open("dataflows-delete", chosen="a\0").text


def test_deleting_keeps_the_dataset_and_asks_about_open_rows(admin, load):
    clean, partial = load(2).dataflow, load(1, 1, error_threshold=50).dataflow
    dataset = clean.dataset

    assert "Drop 1 failed row that" in ask(admin, "delete", clean, partial, draft(admin)).text
    assert f"{partial} was not deleted" in confirm(admin).text
    assert list(Dataflow.objects.all()) == [partial]
    assert len(factories.stored(dataset)) == 2

    ask(admin, "delete", partial, next=path_to(admin.sandbox, "dataflow", partial))
    assert "No dataflows yet" in confirm(admin, drops_failed_rows="on").text


def test_another_sandboxs_dataflow_cannot_be_chosen(admin, load):
    dataflow = load(1).dataflow
    dev = factories.make_sandbox(admin.sandbox.organisation)
    stranger = type(admin)(factories.make_member(dev), dev)

    address = f"{path_to(dev, 'dataflows-delete')}?chosen={dataflow.public_id}"

    assert "Tick at least one" in stranger.client.post(address, follow=True).text
    assert Dataflow.objects.filter(pk=dataflow.pk).exists()


def test_tags_are_ticked_or_typed(admin, load):
    dataflow = load(1).dataflow

    admin.open("dataflow-tags", dataflow).submit(new="daily, Finance ,")
    admin.open("dataflow-tags", dataflow).submit(tag=["Finance"], new="a & b")

    assert Dataflow.objects.get().tags == ["Finance", "a & b"]
    assert "?tag=a%20%26%20b" in admin.markup
    assert "up to 100" in admin.open("dataflow-tags", dataflow).submit(new="x" * 101).text


@pytest.fixture
def pages(admin):
    def pages(run):
        of_dataflow = ("", "-files", "-setup", "-tags", "-resync", "-mapping")
        for name, *subject in [
            *[("dataflows",), ("runs",), ("run", run)],
            *((f"dataflow{tab}", run.dataflow) for tab in of_dataflow),
        ]:
            with CaptureQueriesContext(connection) as made:
                assert admin.open(name, *subject).response.status_code == 200
            yield name, len(made)

    return pages


def test_pages_take_as_many_queries_however_much_there_is(admin, load, pages, tmp_path):
    run = load(1, 1, error_threshold=50)
    set_schedule(run.dataflow, "day", actor=admin.actor)
    before = dict(pages(run))

    for number in range(3):
        (tmp_path / f"{number}.csv").write_bytes(factories.members_csv(1))
        factories.run_to_end(run.dataflow)
    other = factories.make_dataflow(admin.sandbox, tmp_path, actor=admin.actor)
    factories.run_to_end(other)
    set_tags(other, ["daily"], actor=admin.actor)
    set_schedule(other, "day", actor=admin.actor)
    draft(admin)

    assert dict(pages(run)) == before
    assert max(before.values()) < 30


def test_markup_shows_as_text(admin, load, pages, tmp_path):
    markup = '"><img src=x>'
    (tmp_path / f"{markup}.csv").write_text(
        "id,email,tier,points,<img x>\n1,a,gold,<img y>,<img z>"
    )
    run = load(1, name=markup, description=markup)
    set_tags(run.dataflow, [markup], actor=admin.actor)
    disable_dataflow(run.dataflow, reason=markup, actor=admin.actor)
    assert Run.objects.get().status == "failed"

    for name, _ in pages(run):
        assert markup in admin.text, name
        assert admin.markup.count("<img") == 1, name  # The logo.
    assert ask(admin, "delete", run.dataflow).markup.count("<img") == 1
