import hashlib
import json

import pytest
from django.core.exceptions import PermissionDenied, ValidationError

from apps.dataflows import remedies
from apps.dataflows.runs import upload_and_run
from apps.dataflows.services import set_mapping, update_dataflow
from apps.sources.selections import save_format
from apps.sources.uploads import create_upload_selection
from forebay.engine.formats.base import Format
from tests.factories import (
    MEMBER_MAPPING,
    dataflow_from,
    finished,
    make_dataflow,
    make_dataset,
    make_member,
    members_csv,
    operator,
    run_to_end,
    stored,
)


@pytest.fixture
def dataflow(sandbox, tmp_path):
    """It has loaded one row, and leaves `note` out on purpose."""
    (tmp_path / "0.csv").write_bytes(members_csv(1))
    dataflow = make_dataflow(sandbox, tmp_path)
    run_to_end(dataflow)
    return dataflow


@pytest.fixture
def arrive(dataflow, tmp_path):
    def arrive(text):
        (tmp_path / f"{len(list(tmp_path.iterdir()))}.csv").write_text(text)
        dataflow.refresh_from_db()
        return run_to_end(dataflow)

    return arrive


def column(dataflow, name):
    return [row[name] for row in stored(dataflow.dataset)]


def test_new_column_is_added_and_its_file_loaded_again_without_doubling(dataflow, arrive):
    run = arrive("id,email,tier,points,note,visits,phone\nm2,b@x.example,gold,2,n,7,555\n")
    assert (run.status, run.new_columns) == ("success", ["phone", "visits"])

    assert finished(remedies.add_column(run, "visits", actor=operator())).added_columns == [
        "visits"
    ]
    finished(remedies.add_column(run, "phone", hashed=True, actor=operator()))

    assert column(dataflow, "visits") == [None, 7]
    assert column(dataflow, "phone") == [None, hashlib.sha256(b"555").hexdigest()]
    assert arrive("id,email,tier,points\nm3,c@x.example,gold,3\n").ingested == 1


def test_ignored_column_is_not_reported_again(arrive):
    text = "id,email,tier,points,visits\nm2,b@x.example,gold,2,7\n"

    remedies.ignore_column(arrive(text), "visits", actor=operator())

    assert arrive(text).new_columns == []


def test_renamed_column_is_accepted_under_both_names(dataflow, arrive):
    run = arrive("id,email,level,points,note\nm2,b@x.example,silver,2,n\n")
    assert (run.status, run.vanished_columns, run.new_columns) == ("failed", ["tier"], ["level"])

    finished(remedies.accept_rename(run, "tier", "level", actor=operator()))
    arrive("id,email,tier,points\nm3,c@x.example,gold,3\n")

    assert column(dataflow, "tier") == ["gold", "silver", "gold"]


def test_vanished_column_is_made_optional(dataflow, arrive):
    run = arrive("id,email,tier\nm2,b@x.example,gold\n")

    finished(remedies.make_optional(run, "points", actor=operator()))

    assert column(dataflow, "points") == [1, None]


@pytest.mark.parametrize("threshold", [None, 100])
@pytest.mark.parametrize(("value", "expected"), [("2.25", ["1.00", "2.25"]), ("A2", ["1", "A2"])])
def test_retyped_column_widens_to_what_its_values_need(
    dataflow, arrive, threshold, value, expected
):
    update_dataflow(dataflow, error_threshold=threshold, actor=operator())
    run = arrive(f"id,email,tier,points\nm2,b@x.example,gold,{value}\n")
    assert run.retyped_fields == {"points": "points"}

    finished(remedies.widen_field(run, "points", actor=operator()))

    assert column(dataflow, "points") == expected


def test_a_few_bad_values_are_not_a_change_of_type(arrive):
    assert arrive(members_csv(95, 5).decode()).retyped_fields == {}


def test_remedy_needs_a_reported_change_and_the_right_to_change_schemas(arrive, sandbox):
    run = arrive("id,email,tier,points,visits\nm2,b@x.example,gold,2,7\n")

    with pytest.raises(ValidationError, match="no such change"):
        remedies.add_column(run, "note", actor=operator())
    with pytest.raises(PermissionDenied, match="Manage Schemas"):
        remedies.add_column(run, "visits", actor=make_member(sandbox, "", ["sources.manage"]))


def test_dataflow_adds_new_columns_but_not_dropped_or_personal_ones(dataflow, arrive):
    update_dataflow(dataflow, adds_new_columns=True, actor=operator())
    set_mapping(dataflow, MEMBER_MAPPING[:3], actor=operator())

    run = arrive(
        "id,email,tier,points,note,visits,work email\nm2,b@x.example,gold,2,n,7,w@x.example\n"
    )

    assert (run.added_columns, run.new_columns) == (["visits"], ["work email"])
    assert list(stored(dataflow.dataset)[1].items())[2:] == [
        ("tier", "gold"),
        ("points", None),
        ("visits", 7),
    ]


def test_run_that_fails_adds_nothing(dataflow, arrive):
    update_dataflow(dataflow, adds_new_columns=True, actor=operator())

    assert arrive("id,email,tier,points,visits\nm2,b@x.example,tin,2,7\n").status == "failed"

    assert "visits" not in stored(dataflow.dataset)[0]


def test_upload_takes_its_new_column_when_it_is_uploaded_again(sandbox):
    dataflow = dataflow_from(create_upload_selection(sandbox, actor=operator()))

    def upload():
        return finished(upload_and_run(dataflow, "a.csv", [members_csv(1)], actor=operator()))

    assert remedies.add_column(upload(), "note", actor=operator()) is None
    upload()

    assert column(dataflow, "note") == ["private-note-1"]


def test_json_keys_that_appear_and_vanish_at_any_depth(sandbox, tmp_path):
    text = {"type": "string"}
    schema = {"properties": {"id": text, "tier": text, "home": {"properties": {"city": text}}}}
    mapping = [{"source": name, "destination": name} for name in ("id", "tier")]
    mapping.append({"source": "address", "destination": "home"})
    first = {"id": "a", "tier": "gold", "address": {"city": "Tartu", "door": "1"}}
    (tmp_path / "a").write_text(json.dumps(first))
    dataset = make_dataset(sandbox, schema)
    dataflow = make_dataflow(
        sandbox, tmp_path, dataset=dataset, mapping=mapping, adds_new_columns=True
    )
    save_format(dataflow.selection, Format("json"), actor=operator())
    run_to_end(dataflow)
    second = {"id": "b", "address": {"city": "Oulu", "door": "2", "floor": 3}, "tags": ["x"]}
    (tmp_path / "b").write_text(json.dumps(second))

    run = run_to_end(dataflow)

    assert (run.added_columns, run.vanished_columns) == (["address.floor", "tags"], ["tier"])
    home = {"city": "Oulu", "floor": 3}
    assert stored(dataset)[1] == {"id": "b", "tier": None, "home": home, "tags": ["x"]}


def test_decimal_commas_widen_to_a_decimal_and_a_second_press_widens_no_more(dataflow, arrive):
    update_dataflow(dataflow, error_threshold=100, actor=operator())
    save_format(dataflow.selection, Format(decimal_mark=","), actor=operator())
    run = arrive('id,email,tier,points\nm2,b@x.example,gold,"1.002,25"\n')

    finished(remedies.widen_field(run, "points", actor=operator()))
    with pytest.raises(ValidationError, match="No row that failed on points"):
        remedies.widen_field(run, "points", actor=operator())

    assert column(dataflow, "points") == ["1.00", "1002.25"]


def test_hashed_column_is_not_added_in_the_clear_under_a_new_name(dataflow, arrive):
    run = arrive("id,email,tier,points,passport\nm2,b@x.example,gold,2,K123\n")
    finished(remedies.add_column(run, "passport", hashed=True, actor=operator()))
    update_dataflow(dataflow, adds_new_columns=True, actor=operator())

    run = arrive("id,email,tier,points,passport no\nm3,c@x.example,gold,3,K456\n")

    assert (run.added_columns, run.new_columns) == ([], ["passport no"])
