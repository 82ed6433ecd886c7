import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.workspace import scanner
from tests.support.folders import git, repository, write

PARTS = st.sampled_from(["a", "b", "*.x", "*", "**", "?", "[ab]", "c.x", "a b"])
RULES = st.builds(
    lambda no, root, parts, end: no + root + "/".join(parts) + end,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "/"]),
    st.lists(PARTS, min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " ", "\r"]),
)


@pytest.fixture(scope="module")
def maze(tmp_path_factory):
    names = [
        f"{a}{b}{c}" for a in ("", "a/", "b/") for b in ("", "a/") for c in ("c.x", "a b", "d")
    ]
    return write(repository(tmp_path_factory.mktemp("maze"), {}), dict.fromkeys(names, ""))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(top=st.lists(RULES, max_size=4), inner=st.lists(RULES, max_size=3))
def test_ignore_rules_mean_what_they_mean_to_git(maze, top, inner):
    write(maze, {".gitignore": "\n".join(top) + "\n", "a/.gitignore": "\n".join(inner) + "\n"})
    listed = git(maze, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
    assert sorted(scanner.Scanner(maze, ()).scan()) == sorted(listed)
