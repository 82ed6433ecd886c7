import pytest

from playbill_actors.config.task_lists import MAX_TASKS, checks_in, read_tasks, tasks_in
from playbill_events.errors import UsageError
from tests.support.folders import write

AB = ["Fix a", "Add b"]


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        ("- Fix a\n* Add b", AB),
        ("<details><summary>More</summary>\n- Fix a\n- Add b\n</details>", AB),
        ("1. Fix a\n\n2) Add b\n", AB),
        ("Left to do:\n9. Fix a\n10. Add b", AB),
        ("# Backlog\n\nFor tonight.\n\n## Bugs\n- Fix a\n\n## Features\n+ Add b\n\nThanks.", AB),
        ("- [ ] Fix a\n- [x] Done\n  in two lines\n- [X] Too\n- [-] Dropped\n- [] Add b", AB),
        ("[ ] Fix a\n[x] Done\n-[ ] Add b", AB),
        ("• Fix a\n☑ Done\n☐ Add b", AB),
        ("-\xa0[\xa0]\xa0Fix a\n- [\xa0x\xa0] Done\n[\xa0] Add b", AB),
        ("\x1b[32m- [ ] Fix a\x1b[0m\n\x1b[2m- [x] Done\x1b[m\n- Add \x1b[1mb\x1b[0m", AB),
        ("•\tFix a\r\n•\tAdd b\r\n", AB),
        ("- Fix a\n- ~~Not any more~~\n-\n- [ ]\n- Add b", AB),
        ("Backlog\n\n    - Fix a\n    - Add b", AB),
        ("\t- Fix a\n\t- Add b", AB),
        ("---\ntags:\n  - night\n---\n- Fix a\n<!--\n- Later\n-->\n- Add b", AB),
        ("> - Quoted\n\n```\n- code\n```\n- Fix a\n\n***\n- Add b", AB),
        ("Backlog\n=======\n\n  Fix a  \n\n<!-- note -->\n# More\nAdd b", AB),
        ("Fix a\nAdd b\n---\n#12 is slow", [*AB, "#12 is slow"]),
        ("-v prints nothing\n2024 is a leap year", ["-v prints nothing", "2024 is a leap year"]),
        ("- [x](http://x) is down\n- [a] b", ["[x](http://x) is down", "[a] b"]),
        ("- Fix a\nlazily\n- Add b\n\n  in full", ["Fix a\nlazily", "Add b\n\nin full"]),
        ("- Fix a\n  - [x] one\n    - two\n- Add b", ["Fix a\n- [x] one\n  - two", "Add b"]),
        ("1. Fix a\n  - one\n  - two\n2. Add b", ["Fix a\n- one\n- two", "Add b"]),
        ("- Fix a\n  ```\n  - x\n    y\n  ```\n- Add b", ["Fix a\n```\n- x\n  y\n```", "Add b"]),
        ("1. Fix a\n```\n# x\n```\n2. Add b", ["Fix a\n```\n# x\n```", "Add b"]),
        ("Fix a\n```\nx\n```\nAdd b", ["Fix a\n```\nx\n```", "Add b"]),
        ("- Print {{ x }} and `$(y)`", ["Print {{ x }} and `$(y)`"]),
    ],
)
def test_a_backlog_is_read_as_its_writer_meant_it(text, tasks):
    assert tasks_in(text) == tasks


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        ("## Fix a\nIt breaks.\n\n## Add b\nSoon.", "its 2 headings are skipped"),
        ("Fix a\nAdd b:\n- in blue", 'its 2 other lines of text are in no task, from "Fix a"'),
        ("# Backlog\nFix a\nAdd b", ""),
        ("# Backlog\nFor tonight.\n## Bugs\n- Fix a", ""),
    ],
)
def test_a_file_that_may_mean_something_else_gets_a_warning(text, doubt):
    tasks_in(text, (said := []).append)
    assert [doubt in each for each in said] == [True] * bool(doubt)


def test_a_file_may_come_from_windows(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "b.md").write_bytes("- Fix a\r\n- Add b\r\n".encode(encoding))
        assert read_tasks(tmp_path / "b.md") == AB


def test_a_folder_has_a_task_in_each_file_in_the_order_of_their_numbers(tmp_path):
    files = {"10.md": "---\nid: 7\n---\n# Add b\n- one\n", "2.txt": "Fix a\n", "done/1.md": "Old"}
    write(tmp_path / "t", files | {".gitkeep": "", "2.txt~": "Draft", "README.md": "Tasks"})
    assert read_tasks(tmp_path / "t") == ["Fix a", "# Add b\n- one\n\nid: 7"]


@pytest.mark.parametrize(
    "text", ["--- \nid: 7\n--- \n# Add b", "---\nid: 7\n---\n\x1b[1m# Add b\x1b[0m\n"]
)
def test_what_cannot_be_seen_in_a_tasks_file_changes_nothing(tmp_path, text):
    assert read_tasks(write(tmp_path, {"t/1.md": text}) / "t") == ["# Add b\n\nid: 7"]


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({}, "Cannot read"),
        ({"t": " \n"}, "has no task"),
        ({"t": "# Backlog\n\n- [x] Done\n"}, "has no task"),
        ({"t": "a\0b"}, "not text"),
        ({"t": "| Task |\n|---|\n| Fix a |"}, "a table and no list"),
        ({"t": "- a\n" * (MAX_TASKS + 1)}, "limit of 1,000 tasks"),
        ({"t": "a\n" * 20_001}, "limit of 20,000 lines"),
        ({"t": "a" * 1_000_001}, "limit of 1,000,000 bytes"),
        ({"t/.gitkeep": ""}, "has no task"),
        ({"t/1.md": "Fix a", "t/2.md": ""}, "2.md is empty"),
    ],
)
def test_what_holds_no_tasks_is_refused_by_name(tmp_path, files, said):
    with pytest.raises(UsageError, match=said) as refusal:
        read_tasks(write(tmp_path, files) / "t")
    assert str(tmp_path / "t") in str(refusal.value)


@pytest.mark.parametrize(
    "text",
    [
        "- [x] Fix a\n- [ ] Add b",
        "- Fix a\n  - Add\n    b",
        "1. Fix\n   a\n\n\t* Add b",
        "- Fix\na\n- Add b",
        "Ours:\n\t- Fix a\n- Add b",
        "# Ours\nFix a\n#note\n\nAdd b",
        "Fix a\n  • Add b",
        "☐ Fix a\n☑ Add b",
        "---\ntags:\n  - x\n---\n- Fix a\n\n* * *\n\n<!--\n- Not this\n-->\n- Add b",
        "Such as:\n```\n- Not this\n```\n- Fix a\n<details>\n- Add b\n</details>",
    ],
)
def test_a_checklist_is_read_alike_but_keeps_ticked_and_nested_items(text):
    assert checks_in(text) == AB
