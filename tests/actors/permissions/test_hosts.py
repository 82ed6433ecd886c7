"""The resolver's answer is an input here: nothing is looked up or connected to."""

import pytest

from playbill_actors.config.rule_check import check_rule
from playbill_actors.permissions.hosts import access_to_host
from playbill_actors.permissions.judging import judge
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.settings import Rules

PUBLIC = "151.101.0.223"


def verdict(host, *addresses, port=443, offline=False, **rules):
    access = access_to_host(host, port, addresses or [PUBLIC], offline=offline)
    return judge("web_fetch", [access], Rules(**rules), BEHAVIOUR)


@pytest.mark.parametrize(
    ("pattern", "host", "matches"),
    [
        ("docs.python.org", "docs.python.org", True),
        ("Docs.Python.org.", "DOCS.python.org", True),
        ("docs.python.org", "docs.python.org.", True),
        ("domain:docs.python.org", "docs.python.org", True),
        ("docs.python.org:443", "docs.python.org", True),
        ("*.python.org", "a.docs.python.org", True),
        ("bücher.example", "xn--bcher-kva.example", True),
        ("[2A04:4E42:0::223]", "2a04:4e42::223", True),
        ("docs.python.org:8443", "docs.python.org", False),
        ("python.org", "docs.python.org", False),
        ("*.python.org", "notpython.org", False),
        ("docs.python.org", "docs.python.org.evil.example", False),
    ],
)
def test_a_pattern_names_hosts(pattern, host, matches):
    check_rule(rule := f"web_fetch({pattern})")
    assert verdict(host, allow=(rule,)).outcome == ("allow" if matches else "ask")
    assert verdict(host, deny=(rule,), yes=True).outcome == ("deny" if matches else "allow")


@pytest.mark.parametrize(
    ("address", "kind"),
    [
        *((a, "loopback") for a in ("127.0.0.1", "127.9.9.9", "::1", "0.0.0.0", "::")),
        *((a, "loopback") for a in ("::ffff:127.0.0.1", "2002:7f00:1::")),
        *((a, "link-local") for a in ("169.254.0.7", "fe80::1%eth0", "64:ff9b::a9fe:7")),
        *((a, "private") for a in ("10.1.2.3", "172.16.0.1", "192.168.1.1", "100.64.0.1")),
        *((a, "private") for a in ("fd00::1", "fec0::1", "224.0.0.1", "::10.0.0.1")),
    ],
)
def test_a_name_with_one_private_address_needs_a_rule_that_names_it(address, kind):
    wide = ("web_fetch", "*", "web_fetch(*)", "web_fetch(*.corp.example)")
    asked = verdict("wiki.corp.example", PUBLIC, address, allow=wide, yes=True)
    assert (asked.outcome, asked.reason) == ("ask", f"{address} is a {kind} address")
    assert asked.always == ("web_fetch(wiki.corp.example:443)",)
    for named in (asked.always, ("web_fetch(wiki.corp.example)",)):
        assert verdict("wiki.corp.example", PUBLIC, address, allow=named).outcome == "allow"


@pytest.mark.parametrize("address", [PUBLIC, "2a04:4e42::223", f"64:ff9b::{PUBLIC}"])
def test_yes_covers_a_public_host_unless_the_sandbox_has_no_network(address):
    assert verdict("a.example", address).always == ("web_fetch(a.example)",)
    assert verdict("a.example", address, yes=True).by == "--yes"
    asked = verdict("a.example", address, offline=True, yes=True)
    assert (asked.outcome, asked.reason) == ("ask", "the sandbox has no network")
    assert verdict("a.example", address, offline=True, allow=asked.always).outcome == "allow"


def test_a_denied_address_is_denied_under_any_name():
    rules = {"deny": ("web_fetch(10.*)",), "allow": ("web_fetch(a.example)",)}
    assert verdict("a.example", "::ffff:10.0.0.5", **rules).outcome == "deny"


def test_a_fetch_is_no_read():
    assert verdict("a.example", allow=("read_file", "shell")).outcome == "ask"
    assert verdict("a.example", allow=("web_fetch",), read_only=True).by == "read-only"


@pytest.mark.parametrize("pattern", ["https://a.example", "a.example/docs", "a b", "::1"])
def test_a_pattern_that_is_no_host_is_refused(pattern):
    with pytest.raises(UsageError, match="must name a host"):
        check_rule(f"web_fetch({pattern})")
