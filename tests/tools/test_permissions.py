"""Paths and hosts are only ruled on here: nothing is opened or connected to."""

import posixpath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from yarl import URL

from flowbus_executor.tools import rule
from flowbus_flows.builtin import KB_SEARCH
from tests.tools.flows import declared, flow_with

FILES = flow_with(
    declared(permission_class="read", path_arguments=["path", "moves.to"]),
    allowed_paths=["/srv/docs", "notes"],
)
WEB = flow_with(
    declared(permission_class="read", url_arguments=["url"]),
    allowed_hosts=["shop.test", "*.cdn.test"],
)


def allows(flow, **arguments):
    return rule(flow, "act", arguments).permission == "allow"


def spelt_from(*pieces):
    return st.lists(st.sampled_from(pieces), max_size=7).map("".join)


@pytest.mark.parametrize(
    ("kind", "permissions", "expected"),
    [
        ("read", {}, "allow"),
        ("write", {}, "ask"),
        ("network", {}, "ask"),
        ("command", {}, "ask"),
        (None, {}, "ask"),
        (None, {"read": "allow", "write": "allow"}, "ask"),
        (None, dict.fromkeys(("read", "write", "network", "command"), "deny"), "deny"),
        ("read", {"read": "ask"}, "ask"),
        ("write", {"write": "allow"}, "allow"),
        ("write", {"command": "allow"}, "ask"),
        ("command", {"command": "deny"}, "deny"),
    ],
)
def test_the_class_decides_whatever_the_name(kind, permissions, expected):
    for name in ("read_file", "bash"):
        flow = flow_with(declared(name, permission_class=kind), permissions=permissions)
        assert rule(flow, name, {}).permission == expected


def test_nobody_is_asked_about_a_call_that_cannot_be_made():
    tool = declared(input_schema={"required": ["order"]}, permission_class="write")
    ruling = rule(flow_with(tool), "act", {})
    assert ruling.permission == "deny" and "order" in ruling.reason


@pytest.mark.parametrize("path", ["/srv/docs", "/srv/docs/年报 1.pdf", "notes/a", "./notes/a"])
def test_a_path_within_a_folder_is_allowed(path):
    assert allows(FILES, path=path)


@pytest.mark.parametrize(
    "path",
    ["/srv/docs2", "/srv/docs/../b", "/notes/a", "srv/docs", "notes\\..\\b", "~/notes", "", 7, {}],
)
def test_any_other_path_is_denied(path):
    assert not allows(FILES, path=path)


def test_paths_are_found_in_lists_and_objects():
    assert allows(FILES, path=["notes/a"], moves=[{"to": "notes/b"}], text="/elsewhere")
    assert not allows(FILES, path=["notes/a", "b"])
    assert not allows(FILES, moves=[{"to": "notes/b"}, {"to": "b"}])


def test_a_path_that_is_left_out_is_ruled_on_by_its_default():
    schema = {"properties": {"path": {"type": "string", "default": "/"}}}
    tool = declared(input_schema=schema, permission_class="read", path_arguments=["path"])
    assert not allows(flow_with(tool, allowed_paths=["/srv/docs"]))
    assert allows(flow_with(tool, allowed_paths=["/"]))


@pytest.mark.parametrize("url", ["https://SHOP.test.:8443/a?b", "shop.test", "ws://a.b.cdn.test"])
def test_a_listed_host_is_allowed(url):
    assert allows(WEB, url=url)


@pytest.mark.parametrize(
    "url",
    [
        "https://shop.test.other.test",
        "https://shop.test@other.test",
        "https://other.test\\@shop.test",
        "https://other.test/?next=https://shop.test",
        "https://other.test#.cdn.test",
        "https://cdn.test",
        "file://shop.test/a",
        "/a",
    ],
)
def test_any_other_url_is_denied(url):
    assert not allows(WEB, url=url)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(spelt_from("/", "/srv/docs", "notes", "..", ".", "a", " "))
def test_an_allowed_path_stays_inside_once_it_is_resolved(path):
    if allows(FILES, path=path):
        assert f"{posixpath.normpath(path)}/".startswith(("/srv/docs/", "notes/"))


@settings(max_examples=300, derandomize=True, deadline=None)
@given(spelt_from("shop.test", "other.test", ".cdn.test", "@", "/", "#", "?", ":", "\\", "%2f"))
def test_another_parser_reads_an_allowed_url_the_same(rest):
    if allows(WEB, url=f"https://{rest}"):
        host = URL(f"https://{rest}").raw_host
        assert host == "shop.test" or host.endswith(".cdn.test")


def test_a_flow_can_narrow_what_is_searched():
    flow = flow_with(KB_SEARCH, kbs=["faq"])
    rulings = [rule(flow, "kb.search", {"kb": kb, "query": "pay"}) for kb in ("faq", "salaries")]
    assert [it.permission for it in rulings] == ["allow", "deny"]
