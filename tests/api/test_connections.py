import json

import pytest

from apps.api.connection_auth import values_of
from apps.api.errors import Refusal
from apps.api.flow_specs import CONNECTION_STRING, SOURCES, TABLES
from apps.orgs.models import AuditEntry
from apps.sources.models import Account
from tests.api.flowing import Script, apply, counts, field, put
from tests.connectors.test_s3 import gate, sts, trusting  # noqa: F401
from tests.factories import make_dataset, members_csv, stored
from tests.sftp_server import SftpServer


@pytest.fixture
def api(sandbox, s3):
    return Script(sandbox, s3)


def connect(api, db, extra=""):
    text = (
        f"Server=127.0.0.1;Port={db.port};Database={db.name};UID={db.user};SslMode=Disable{extra}"
    )
    return api.connection(db.kind, CONNECTION_STRING, connectionString=text)


def parsed(text):
    return values_of("mysql", {"specName": CONNECTION_STRING, "params": {"connectionString": text}})


def test_secret_is_never_shown_and_outlives_a_rename(api):
    shown = api.patch("connections", api.account, put("/name", "Renamed"), put("/description", "x"))

    assert (shown["name"], shown["description"]) == ("Renamed", "x")
    assert set(shown["auth"]["params"]) == {"s3AccessKey", "bucketName", "serviceUrl"}
    assert "hush-hush" not in json.dumps([shown, list(AuditEntry.objects.values("detail"))])
    assert Account.objects.get().open_secrets() == {"secret_key": "hush-hush"}
    api.patch("connections", api.account, put("/auth/params/s3SecretKey", "newer"))
    assert Account.objects.get().open_secrets() == {"secret_key": "newer"}


def test_new_host_is_never_sent_the_old_secret(api, postgresql):
    moved = [put("/auth/params/serviceUrl", api.s3.url + "/")]
    detail = api.refused("PATCH", f"/connections/{api.account}", moved)
    assert detail == "auth.params.s3SecretKey: This field is required."

    id = connect(api, postgresql, ';Password="a;b"')
    assert Account.objects.get(public_id=id).open_secrets() == {"password": "a;b"}
    api.sandbox.organisation.allowed_networks = "127.0.0.0/8\n::1/128"
    api.sandbox.organisation.save()
    api.patch("connections", id, put("/auth/params/server", "localhost"))
    assert Account.objects.get(public_id=id).open_secrets() == {}


def test_patch_needs_the_current_etag(api):
    path, rename = f"/connections/{api.account}", [put("/name", "B")]
    old = api.read("connections", api.account)["etag"]
    api.patch("connections", api.account, put("/name", "A"))

    api.call("PATCH", path, rename, expect=400)
    api.call("PATCH", path, rename, expect=412, headers={"If-Match": old})
    assert "cannot be changed" in api.refused("PATCH", path, [put("/connectionSpec/id", "x")])


def test_private_host_is_refused_unless_granted_and_the_test_says_why(api):
    account = api.account
    api.sandbox.organisation.allowed_networks = ""
    api.sandbox.organisation.save()
    params = {"s3AccessKey": "a", "s3SecretKey": "b", "serviceUrl": api.s3.url}
    body = {"name": "N", "connectionSpec": {"id": SOURCES["s3"].id}}

    body["auth"] = {"specName": "Access Key", "params": params}
    assert api.refused("POST", "/connections", body).startswith("auth.params: ")
    result = api.call("GET", f"/connections/{account}/test")
    assert result["result"] is False
    assert "127.0.0.1" in result["message"]
    assert Account.objects.count() == 1


def test_role_connection_shows_the_external_id(api, sts):  # noqa: F811
    sts.rule = trusting(api.sandbox.organisation.external_id)
    role = "arn:aws:iam::123456789012:role/reader"

    id = api.connection("s3", "Assume Role", roleArn=role, bucketName=api.bucket)

    params = api.read("connections", id)["auth"]["params"]
    assert (params["roleArn"], params["externalId"]) == (role, api.sandbox.organisation.external_id)


def test_connection_string_takes_quotes_and_aliases_and_never_echoes_a_mistake():
    assert parsed("Host = db ; User Id=me;PWD={a;}}b};SSL Mode=VERIFY_IDENTITY;") == {
        "host": "db",
        "user": "me",
        "password": "a;}b",
        "tls": "verify",
    }
    assert parsed("Password='it''s=';Server=db") == {"password": "it's=", "host": "db"}
    for text in ("Password=top;secret=1", "Password=top;secret", "UID=a;UID=b", "SslMode=Prefer"):
        with pytest.raises(Refusal) as refusal:
            parsed(text)
        assert "secret" not in str(refusal.value)


def test_explore_lists_folders_and_types_a_file(api):
    api.upload("in/a.csv", b"id;points;day\n007;5;2031-04-09\n")
    path, top = f"/connections/{api.account}/explore", f"/{api.bucket}/in/"

    [folder] = api.call("GET", path, objectType="root")
    [file] = api.call("GET", path, objectType="folder", object=folder["path"].rstrip("/"))
    contents = api.call("GET", path, objectType="FILE", object=file["path"], preview=True)

    assert (folder["type"], folder["path"], file["path"]) == ("folder", top, top + "a.csv")
    assert [column["xdm"] for column in contents["schema"]["columns"]] == [
        {"type": "string"},
        {"type": "integer"},
        {"type": "string", "format": "date"},
    ]
    assert contents["data"] == [{"id": "007", "points": "5", "day": "2031-04-09"}]
    assert api.refused("GET", path, objectType="file", object="/other/a.csv").startswith("object:")


def test_table_is_explored_filtered_and_loaded_by_its_delta(api, source_db):
    source_db.run("CREATE TABLE people (n int PRIMARY KEY, city text, hidden text)")
    source_db.run("INSERT INTO people VALUES (1, 'Oslo', 'x'), (2, 'Rome', 'x'), (3, 'Osaka', 'x')")
    account, name = connect(api, source_db), f"{source_db.schema}.people"
    types = {"n": "integer", "city": "string", "hidden": "string"}
    schema = {"type": "object", "properties": {key: {"type": types[key]} for key in types}}
    dataset, explore = make_dataset(api.sandbox, schema), f"/connections/{account}/explore"

    assert name in [each["path"] for each in api.call("GET", explore, objectType="root")]
    columns = api.call("GET", explore, objectType="table", object=name)["schema"]["columns"]
    assert {column["name"]: column["type"] for column in columns} == types
    params = {
        "tableName": "people",
        "columns": [{"name": "n"}, {"name": "city"}],
        "filters": {"value": apply("like", field("city"), "Os%")},
    }
    source = api.make("sourceConnections", baseConnectionId=account, params=params)
    copy = {"name": "Copy", "params": {"deltaColumn": {"name": "n"}}}
    flow = api.flow(source, dataset, spec=TABLES, transformations=[copy])

    assert counts(api.last_run(flow)) == ("success", 3, 2, 0, 1)
    source_db.run("INSERT INTO people VALUES (4, 'Ostia', 'x')")
    assert counts(api.run(flow)) == ("success", 1, 1, 0, 0)
    assert sorted(row["city"] for row in stored(dataset)) == ["Osaka", "Oslo", "Ostia"]
    assert not any(row.get("hidden") for row in stored(dataset))
    assert api.read("sourceConnections", source)["params"]["tableName"] == name
    api.call("POST", f"/flows/{flow}/action", op="reconcile")
    assert api.last_run(flow)["kind"] == "reconciliation"
    changed = api.patch("flows", flow, put("/options/lookBackSeconds", "60"))
    assert changed["options"]["lookBackSeconds"] == 60
    source_db.run("CREATE TABLE others (n int, city text)")
    moved = [put("/params/tableName", "others")]
    assert "must stay" in api.refused("PATCH", f"/sourceConnections/{source}", moved, 409)


def test_sftp_file_is_loaded(api, tmp_path):
    server = SftpServer()
    try:
        values = server.account | {"folder": str(tmp_path)}
        params = {name: values.get(own) for name, own in SOURCES["sftp"].params.items()}
        (tmp_path / "a.csv").write_bytes(members_csv(3))
        account, dataset = api.connection("sftp", "Password", **params), make_dataset(api.sandbox)
        params = {"path": f"{tmp_path}/*.csv"}
        source = api.make("sourceConnections", baseConnectionId=account, params=params)

        flow = api.flow(source, dataset, api.mapping(dataset))

        assert counts(api.last_run(flow)) == ("success", 3, 3, 0, 0)
        assert "password" not in api.read("connections", account)["auth"]["params"]
    finally:
        server.stop()
