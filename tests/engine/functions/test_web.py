import random
from urllib.parse import quote, unquote, urlsplit

import pytest

from forebay.engine.errors import DefinitionError
from tests.engine.functions.calculating import FAILS, calculate

PARTS = ("protocol(u)", "host(u)", "port(u)", "path(u)", 'query_str(u, "retain")')
WEBKIT = "AppleWebKit/537.36 (KHTML, like Gecko)"


def test_url_parts_agree_with_urllib():
    rng = random.Random(3)
    pieces = (
        ("http", "HTTPS", "ftp", "sftp", "git+ssh"),
        ("://", "://ann@", "://ann:p@ss:1@"),
        ("a.example", "10.0.0.1", "bücher.example", "[::1]"),
        ("", ":", ":8080"),
        ("", "/", "/a/b%20c.html", "/a@b:9/", "//x"),
        ("", "?", "?to=http://x@y:1/z"),
        ("", "#top", "#/a?b"),
    )
    urls = ["".join(map(rng.choice, pieces)) for _ in range(1000)]
    split = list(map(urlsplit, urls))
    usual = {"http": 80, "https": 443, "ftp": 21, "sftp": 22}
    assert calculate("get_url_protocol(u)", u=urls) == [url.scheme for url in split]
    hosts = [host.strip("[]") for host in calculate("get_url_host(u)", u=urls)]
    assert hosts == [url.hostname for url in split]
    assert calculate("get_url_port(u)", u=urls) == [u.port or usual.get(u.scheme) for u in split]
    assert calculate("get_url_path(u)", u=urls) == [url.path for url in split]
    assert calculate("get_url_path(u, false)", u=urls) == [u.path.split("/")[-1] for u in split]


@pytest.mark.parametrize("part", PARTS)
def test_text_without_scheme_and_host_has_no_parts(part):
    texts = [
        "a.example/x?k=v",
        "mailto:a@b.example",
        "file:///etc",
        "http://",
        "http://a@",
        "",
        None,
    ]
    assert calculate(f"get_url_{part}", u=texts) == [None] * len(texts)


def test_a_port_that_is_none_fails():
    assert calculate("get_url_port(u)", u=["http://a:65536", "http://a:x/"]) == [FAILS, FAILS]


def test_parameters_stay_encoded_and_the_first_of_a_name_wins():
    urls = ["http://a?k=1&&k=2&q=a%20b=c&flag#x&y=1", "http://a/#top?k=1", "http://a?k=1"]
    found = {"k": "1", "q": "a%20b=c", "flag": ""}
    expected = {
        "remove": [found, {}, {"k": "1"}],
        "retain": [found | {"flag": "#x&y=1"}, {}, {"k": "1"}],
        "append": [found | {"_anchor_": "x&y=1"}, {"_anchor_": "top?k=1"}, {"k": "1"}],
    }
    for anchor, maps in expected.items():
        assert calculate(f'get_url_query_str(u, "{anchor}")', u=urls) == maps
    assert calculate("get_url_query_str(u, a)", u=urls[1:], a=["x", "remove"]) == [
        FAILS,
        {"k": "1"},
    ]
    with pytest.raises(DefinitionError, match="retain, remove, append"):
        calculate('get_url_query_str(u, "keep")', u=urls)


def test_encoding_and_decoding_agree_with_urllib():
    rng = random.Random(4)
    texts = ["".join(rng.choices("aZ0-_.~| +%25/\0\né€😀", k=rng.randrange(9))) for _ in range(500)]
    encoded = [quote(text, safe="").replace("~", "%7E") for text in texts]
    assert calculate("get_url_encoded(s)", s=[*texts, None]) == [*encoded, None]
    assert calculate("get_url_decoded(s)", s=[*encoded, None]) == [*texts, None]
    lower = [text.lower() + "+é" for text in encoded]
    assert calculate("get_url_decoded(s)", s=lower) == list(map(unquote, lower))


def test_a_broken_escape_fails():
    broken = ["100%", "%2", "%zz", "%C3", "%C3x%A9", "%FF", "%C0%80", "%ED%A0%80", "%%41"]
    assert calculate("get_url_decoded(s)", s=broken) == [FAILS] * len(broken)


def test_user_agents_give_system_browser_and_device():
    agents = {
        f"Mozilla/5.0 (Windows NT 10.0; Win64; x64) {WEBKIT} Chrome/120.0.6099.71 Safari/537.36": (
            "Windows 10|Chrome 120|Desktop"
        ),
        f"Mozilla/5.0 (Linux; Android 13; Pixel) {WEBKIT} Chrome/112.0.0.0 Mobile Safari/537.36": (
            "Android 13|Chrome 112|Phone"
        ),
        f"Mozilla/5.0 (Linux; Android 13; SM-X700) {WEBKIT} Chrome/112.0.0.0 Safari/537.36": (
            "Android 13|Chrome 112|Tablet"
        ),
        f"Mozilla/5.0 (iPad; CPU OS 15_2 like Mac OS X) {WEBKIT} CriOS/97.0.1.2 Mobile/15E148": (
            "iOS 15|Chrome 97|Tablet"
        ),
        "Dalvik/2.1.0 (Linux; U; Android 11; X1 Build/R)": "Android 11|Android 11|Mobile",
        "Mozilla/5.0 (compatible; Googlebot/2.1)": "|Googlebot 2|Robot",
        "x" * 100_000: "||Unknown",
        None: "||",
    }
    source = (
        'concat(ua_os_version_major(u), "|", ua_agent_version_major(u), "|", ua_device_class(u))'
    )
    assert calculate(source, u=list(agents)) == list(agents.values())


def test_an_event_is_found_by_its_exact_name():
    events = ["event10=5:a,event1=2.5:b:c", "event1:id", "x, event1", "event11", "event1=x", None]
    assert calculate('aa_get_event_id(e, "event1")', e=events) == ["b:c", "id", *[None] * 4]
    values = calculate('"" + aa_get_event_value(e, "event1")', e=events)
    assert values == ["2.5", "1", "1", None, FAILS, None]
    assert calculate("aa_get_event_id(e, n)", e=["a.c:1", "abc:2"], n=["a.c"] * 2) == ["1", None]


def test_each_product_gives_one_text_or_null():
    products = ["A;B;1;2.50;event10=9|event1=3:z;eVar10=q|eVar1=a:b=c,,;C;;", "", None]
    expected = {
        "categories(p)": ["A", None, None],
        "names(p)": ["B", None, "C"],
        "quantities(p)": ["1", None, None],
        "prices(p)": ["2.50", None, None],
        'event_values(p, "event1")': ["3", None, None],
        'evars(p, "eVar1")': ["a:b=c", None, None],
    }
    for call, found in expected.items():
        assert calculate(f"aa_get_product_{call}", p=products) == [found, [], None]
