import os

import pytest

from playbill import ProgramInput
from playbill_hosts.notices.urls import urls_of, with_urls


@pytest.mark.parametrize(
    ("given", "urls"),
    [
        (["a://x", " a://x\r\n", "b://y"], ["a://x", "b://y"]),
        (["a://x,b://y"], ["a://x", "b://y"]),
        (["a://x, b://y,\n  c://z"], ["a://x", "b://y", "c://z"]),
        (["mailto://x?to=a,b&name=Night shift"], ["mailto://x?to=a,b&name=Night%20shift"]),
    ],
)
def test_urls_as_people_write_them_reach_another_process_unchanged(given, urls):
    assert list(urls_of(ProgramInput(notify=given))) == urls
    assert list(urls_of(ProgramInput(environ=with_urls(os.environ, given)))) == urls
