from ipaddress import ip_network
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.cli.as_code.using import ENVIRONMENT, applied
from tests.factories import members_csv


@pytest.fixture
def full(prod, s3, postgresql, settings):
    """A file with every kind of resource, its sources, and a sandbox that it was applied to."""
    settings.FOREBAY_ALLOWED_NETWORKS = [ip_network("127.0.0.0/8")]
    bucket = s3.new_bucket()
    s3.put(bucket, "members/a.csv", members_csv(3))
    postgresql.run("CREATE TABLE members (id text, note text, changed_at timestamptz)")
    text = Path(__file__).with_name("setup.yaml").read_text()
    text = text.replace("BUCKET_NAME", bucket).replace("S3_URL", s3.url)
    text = text.replace("DATABASE_NAME", postgresql.name)
    plan = applied(text, prod, environment=ENVIRONMENT, trusts=["shop"])
    return SimpleNamespace(text=text, sandbox=prod, bucket=bucket, plan=plan)
