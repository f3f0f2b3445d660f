import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_network
from urllib.parse import parse_qs, urlsplit

import pytest

from forebay.connectors.base import Policy, SourceError
from forebay.connectors.s3 import S3Connector
from tests.servers import free_port

OPERATOR = Policy(trusted=True)
GRANTED = Policy(networks=(ip_network("127.0.0.0/8"),), external_id="ours")
ROLE = {"auth": "role", "role_arn": "arn:aws:iam::123456789012:role/reader"}


@pytest.fixture
def bucket(s3):
    name = s3.new_bucket()
    for key in ("loyalty/members.csv", "loyalty/old/2020.csv", "payroll/pay.csv"):
        s3.put(name, key, b"id\n1\n2\n")
    return name


@pytest.fixture
def gate(s3):
    """Stands before the S3 server, and refuses what `rule` gives an error code for."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            url = urlsplit(self.path)
            server.requests.append(self.headers)
            if code := server.rule(url.path, parse_qs(url.query or body.decode())):
                reply = f"<Error><Code>{code}</Code></Error>"
                if self.command == "POST":
                    reply = f"<ErrorResponse>{reply}</ErrorResponse>"
                status, headers, content = 403, [], reply.encode()
            else:
                upstream = HTTPConnection(urlsplit(s3.url).netloc)
                upstream.request(self.command, self.path, body, dict(self.headers))
                answer = upstream.getresponse()
                status, headers, content = answer.status, answer.getheaders(), answer.read()
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(content[: server.cut])

        do_GET = do_HEAD = do_POST = relay

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.rule, server.requests, server.cut = lambda path, query: None, [], None
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield server
    server.shutdown()
    server.server_close()


def connector(s3, policy=OPERATOR, **settings):
    return S3Connector(s3.account | settings, policy)


def read(source, path):
    with source.open(source.find(path)) as file:
        return file.read()


def test_browses_buckets_folders_and_files(s3, bucket):
    source = connector(s3)

    assert f"/{bucket}/" in [entry.path for entry in source.children("/")]
    assert [entry.name for entry in source.children(f"/{bucket}/loyalty/")] == [
        "old",
        "members.csv",
    ]
    assert [entry.name for entry in source.walk(f"/{bucket}/loyalty/")] == [
        "members.csv",
        "2020.csv",
    ]
    assert source.find(f"/{bucket}/loyalty").is_folder


def test_reads_from_any_place_in_a_file(s3, bucket):
    source = connector(s3)

    with source.open(source.find(f"/{bucket}/payroll/pay.csv")) as file:
        file.seek(-2, 2)
        assert file.read() == b"2\n"
        file.seek(0)
        assert file.read(2) == b"id"


def test_works_with_rights_on_one_prefix(s3, bucket, gate):
    def rule(path, query):
        listing = path.rstrip("/") == f"/{bucket}" and query.get("prefix", [""])[0].startswith(
            "loyalty/"
        )
        return None if listing or path.startswith(f"/{bucket}/loyalty/") else "AccessDenied"

    gate.rule = rule
    source = connector(s3, endpoint=gate.url, bucket=bucket, folder="loyalty")

    source.test()
    assert source.find(f"/{bucket}/loyalty").is_folder
    assert [read(source, entry.path) for entry in source.walk(source.root)] == [b"id\n1\n2\n"] * 2
    with pytest.raises(SourceError, match="give the account the bucket and folder"):
        connector(s3, endpoint=gate.url).test()


def test_paths_stay_under_the_accounts_folder(s3, bucket):
    with pytest.raises(SourceError, match="outside this account"):
        connector(s3, bucket=bucket, folder="loyalty").find(f"/{bucket}/payroll/pay.csv")


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("InvalidAccessKeyId", "does not know this access key"),
        ("SignatureDoesNotMatch", "secret access key is wrong"),
        ("ExpiredToken", "session token has expired"),
    ],
)
def test_wrong_credentials_are_named(s3, bucket, gate, code, cause):
    gate.rule = lambda path, query: code

    with pytest.raises(SourceError, match=cause) as caught:
        connector(s3, endpoint=gate.url).find(f"/{bucket}/loyalty/members.csv")
    assert not caught.value.passing


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"bucket": "no-such-bucket"}, "does not exist"),
        ({"bucket": "not a bucket"}, "not spelled as AWS allows"),
        ({"region": "eu/west"}, "not spelled as AWS allows"),
        ({"folder": "loyalty"}, "needs its bucket"),
        ({"endpoint": "minio:9000"}, "must be a URL"),
        ({"endpoint": f"http://127.0.0.1:{free_port()}"}, "did not answer"),
    ],
)
def test_wrong_setting_is_named(s3, settings, cause):
    with pytest.raises(SourceError, match=cause):
        connector(s3, **settings).test()


def test_session_token_is_sent(s3, bucket, gate):
    connector(s3, endpoint=gate.url, bucket=bucket, session_token="temporary").test()

    assert gate.requests[0]["X-Amz-Security-Token"] == "temporary"


def test_object_overwritten_after_the_listing_is_not_read_as_the_old_version(s3, bucket):
    source = connector(s3)
    entry = source.find(f"/{bucket}/payroll/pay.csv")
    s3.put(bucket, "payroll/pay.csv", b"id\n3\n4\n")

    with pytest.raises(SourceError, match="changed while") as caught, source.open(entry) as file:
        file.read()
    assert caught.value.passing


def test_download_that_is_cut_short_is_an_error_not_a_shorter_file(s3, bucket, gate):
    gate.cut = 5

    with pytest.raises(SourceError) as caught:
        read(connector(s3, endpoint=gate.url), f"/{bucket}/payroll/pay.csv")
    assert caught.value.passing


def test_tenant_reaches_a_private_host_only_in_a_granted_network(s3, bucket, gate):
    with pytest.raises(SourceError, match="not a public address"):
        connector(s3, Policy(), endpoint=gate.url, bucket=bucket).test()
    assert gate.requests == []

    assert read(connector(s3, GRANTED, endpoint=gate.url), f"/{bucket}/payroll/pay.csv")


def test_tenant_cannot_use_the_servers_credentials(s3):
    with pytest.raises(SourceError, match="Only the operator"):
        connector(s3, GRANTED, auth="server").test()


@pytest.fixture
def sts(s3, gate, monkeypatch):
    for name, value in (s3.environment | {"AWS_ENDPOINT_URL": gate.url}).items():
        monkeypatch.setenv(name, value)
    return gate


def trusting(external_id):
    def rule(path, query):
        return (
            "AccessDenied"
            if "RoleArn" in query and query.get("ExternalId") != [external_id]
            else None
        )

    return rule


def test_role_is_assumed_with_the_organisations_external_id(s3, bucket, sts):
    sts.rule = trusting("ours")

    assert read(connector(s3, GRANTED, **ROLE, endpoint=sts.url), f"/{bucket}/payroll/pay.csv")

    assert "X-Amz-Security-Token" in sts.requests[-1]
    assert "AKIASERVER" not in sts.requests[-1]["Authorization"]


def test_role_of_another_organisation_is_refused(s3, bucket, sts):
    sts.rule = trusting("theirs")

    with pytest.raises(SourceError, match="require the external ID ours"):
        connector(s3, GRANTED, **ROLE, bucket=bucket).test()


def test_tenant_cannot_use_a_role_that_ignores_the_external_id(s3, bucket, sts):
    with pytest.raises(SourceError, match="without an external ID"):
        connector(s3, GRANTED, **ROLE, bucket=bucket).test()
