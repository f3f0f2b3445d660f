"""Keeps this process's Python sockets on loopback, since aepp's defaults point at Adobe."""

import socket
from ipaddress import ip_address

from django.db import connection


def is_loopback(host):
    host = host.decode() if isinstance(host, bytes) else host
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def confine(monkeypatch, allows=is_loopback):
    """No other name is looked up, and no other address is connected to."""

    def guard(owner, name, host_of):
        real = getattr(owner, name)

        def guarded(*arguments, **options):
            if (host := host_of(*arguments, **options)) is not None and not allows(host):
                raise socket.gaierror(socket.EAI_NONAME, f"The tests may not reach {host!r}")
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, guarded)

    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex"):
        guard(socket, name, lambda host, *_, **__: host)
    for name in ("connect", "connect_ex"):
        guard(socket.socket, name, lambda _, to: to[0] if isinstance(to, tuple) else None)
    # A proxy on loopback would carry a request further.
    monkeypatch.setenv("no_proxy", "*")


def watch_transactions(monkeypatch):
    """A list that gains each host looked up inside a transaction opened from now on."""
    depth, real, hosts = len(connection.atomic_blocks), socket.getaddrinfo, []

    def watched(host, *arguments, **options):
        if len(connection.atomic_blocks) > depth:
            hosts.append(host)
        return real(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", watched)
    return hosts
