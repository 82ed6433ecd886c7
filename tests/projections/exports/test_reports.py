"""The formats that people read: HTML in a real browser, Markdown through a parser, and CSV."""

import csv
import sqlite3
from contextlib import closing

import pytest
from markdown_it import MarkdownIt

from playbill_events.agent import AgentPrompted
from playbill_events.run import RunNoted
from playbill_events.tools import ToolStarted
from tests.support.browser import browser, page  # noqa: F401
from tests.support.logs import Log, long_run, release

MARKUP = (
    "</pre></code></td><script>document.title='x'</script><img src=x onerror=alert(1)>\"'&lt;"
    "\n```\n# Heading\n[a](b) ![c](d) @team | `cell` \\| \x1b[2J\x00\u202e "
)


def rows(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_page_answers_a_reviewers_questions_and_loads_nothing(store, export, page):  # noqa: F811
    release(store)
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(url := export("html").as_uri())
    assert requested == [url]
    assert page.inner_text("h1") == "release success"
    assert "intact: 49 events" in page.inner_text("#summary")
    assert page.locator("#timeline .bars i").count() == 3
    gate = page.locator("#decisions tr", has_text="Push the branch?").inner_text()
    assert all(word in gate for word in ("approved", "maintainer", "https://example.com/pull/7"))
    assert page.locator("#decisions tbody tr").count() == 5
    refused = page.locator("summary", has_text="git fetch").last.text_content()
    assert refused.endswith("git fetch denied by rule")
    assert page.inner_text("#changes .del").strip() == "-    return sum(prices[1:])"
    assert page.inner_text("#cost tbody tr").split() == ["fix", "3,900", "2,700", "260", "$0.0395"]
    assert "this home's key; not pinned" in page.inner_text("#verification")


def test_output_unfolds_on_a_click_and_on_paper_and_fits_a_phone(store, export, page):  # noqa: F811
    release(store, say="x" * 300)
    page.goto(export("html").as_uri())
    passed, failed = (page.get_by_text(text) for text in ("42 passed", "1 failed, 41"))
    assert not passed.is_visible() and not failed.is_visible()
    page.click("summary:has-text('allowed by dev')")
    assert passed.is_visible()
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.emulate_media(media="print")
    assert failed.evaluate("element => element.checkVisibility()")
    assert not page.is_visible("nav")


def test_markup_in_a_run_stays_text_on_the_page(store, export, page):  # noqa: F811
    log = release(store, say=MARKUP, tags=(MARKUP,))
    log.resume().ask(MARKUP, "gate", MARKUP, True, MARKUP, MARKUP)
    log.change(MARKUP, MARKUP, None, MARKUP).reply(MARKUP, calls=[log.call(MARKUP)], model=MARKUP)
    log.finish()
    page.goto(export("html").as_uri())
    assert page.locator("script, img, [onerror]").count() == 0
    assert page.locator("main > section").count() == 7
    assert "<script>document.title='x'</script>" in page.inner_text("#transcript")
    assert "\\x1b[2J\\x00\\u202e" in page.inner_text("#transcript")


def test_a_damaged_run_gets_a_page_that_says_so_first(store, export):
    release(store)
    with closing(sqlite3.connect(store.name)) as connection, connection:
        connection.execute("DELETE FROM events WHERE originator_version = 7")
    text = export("html").read_text()
    assert '<p class="verdict bad">Run r1 fails verification at event 7' in text
    assert "Push the branch?" in text


@pytest.mark.quick
def test_a_long_prompt_is_folded_and_loses_nothing(store, export):
    Log(store).add("agent", AgentPrompted("Fix it.\n\n" + "a line\n" * 20 + "The end.")).finish()
    shown, hidden = export("html").read_text().split("<summary><small>21 more lines")
    assert "Fix it." in shown
    assert "a line\n" * 20 + "The end." in hidden


def test_a_long_transcript_is_whole_and_in_order(store, export):
    long_run(store, "r1", 1500)
    text = export("html").read_text()
    places = [text.index(f"<code>src/module_{seq}.py") for seq in range(2, 1500, 5)]
    assert places == sorted(places)
    assert text.count('<article class="tool">') == len(places)


@pytest.mark.quick
def test_markdown_keeps_a_runs_text_in_code(store, export):
    release(store, say=MARKUP, tags=(MARKUP,))
    tokens = MarkdownIt("commonmark").enable("table").parse(export("md").read_text())
    inline = [child for token in tokens for child in token.children or ()]
    kinds = {token.type for token in tokens + inline}
    assert not kinds & {"html_block", "html_inline", "link_open", "image"}
    prose = " ".join(token.content for token in inline if token.type == "text")
    assert not any(word in prose for word in ("script", "Heading", "@team", "cell"))
    code = [token.content for token in inline if token.type == "code_inline"]
    assert {"maintainer", "cart.py"} <= set(code)


def test_markdown_fits_a_comment_however_much_was_decided(store, export):
    log = Log(store)
    for number in range(300):
        log.ask("step", "question", "q" * 999, "a" * 999, "b" * 999, "e" * 999)
        log.change("step", f"{number}/{'f' * 200}", None, "new\n")
    log.finish()
    text = export("md").read_text()
    assert len(text) < 65_536
    assert text.count("And 260 more.") == 2


@pytest.mark.quick
def test_csv_has_a_row_for_each_action_and_decision(store, export):
    release(store)
    found = rows(export("csv"))
    assert [(row["name"], row["status"]) for row in found if row["kind"] == "tool"] == [
        *(("read_file", "ok"), ("spawn_agent", "ok"), ("edit_file", "ok")),
        *(("shell", "denied"), ("shell", "ok")),
    ]
    assert [(row["kind"], row["status"], row["by"]) for row in found if row["by"]][1:] == [
        ("permission", "approved", "rule"),
        ("permission", "declined", "rule"),
        ("permission", "approved", "dev"),
        ("question", "answered", "dev"),
        ("run", "resumed", "dev"),
        ("gate", "approved", "maintainer"),
    ]
    assert sum(float(row["cost"] or 0) for row in found) == pytest.approx(0.0395)
    assert sum(int(row["input_tokens"] or 0) for row in found) == 3900


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(1)", " =1", "\t=1", "\r=1", "\n=1"])
def test_a_formula_stays_text_in_csv(store, export, text):
    Log(store).ask("step", "question", text, f'a;{text},"', text).finish()
    row = rows(export("csv"))[1]
    assert row["kind"] == "question"
    cells = (row["detail"], row["by"], row["answer"].partition(";")[2])
    assert all(cell[0] in "'\\" and text.strip() in cell for cell in cells)


def test_an_action_that_a_crash_cut_off_is_listed(store, export):
    Log(store).add("agent", AgentPrompted("Go."), ToolStarted("c", "shell"), RunNoted("")).commit()
    assert [(r["name"], r["status"]) for r in rows(export("csv"))][-1] == ("shell", "unfinished")
    assert "**crashed**" in export("md").read_text()
