"""The address rules as pure functions. Nothing here connects anywhere."""

from ipaddress import ip_network

import pytest

from forebay.connectors.base import SourceError, confine
from forebay.connectors.network import is_allowed


@pytest.mark.parametrize("address", ["52.216.0.1", "2600:1f18::1", "::ffff:52.216.0.1"])
def test_public_address_is_allowed(address):
    assert is_allowed(address, [])


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.1"),
        *("100.64.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fe80::1", "fd00::1"),
        *("::ffff:127.0.0.1", "::10.1.2.3", "64:ff9b::10.1.2.3", "2002:a01:203::"),
    ],
)
def test_internal_address_is_refused(address):
    assert not is_allowed(address, [])


def test_granted_network_is_allowed_and_no_other():
    granted = [ip_network("10.2.0.0/16")]

    assert is_allowed("10.2.9.9", granted)
    assert not is_allowed("10.3.0.1", granted)


@pytest.mark.parametrize("path", ["/b/other/a.csv", "/b/in-more/a.csv", "/b/in/../a.csv", "b/in/a"])
def test_path_outside_the_root_is_refused(path):
    with pytest.raises(SourceError, match="outside this account"):
        confine(path, "/b/in/", ())


@pytest.mark.parametrize("path", ["/b/lake/1/a.parquet", "/b/lake", "/b/"])
def test_source_cannot_overlap_the_lake(path):
    with pytest.raises(SourceError, match="overlaps Forebay's own data"):
        confine(path, "/b/", ("/b/lake",), recursive=True)
