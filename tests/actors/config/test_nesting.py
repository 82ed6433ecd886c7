import tomllib

import pytest

from playbill_actors.config.reading import parse_json, parse_toml
from playbill_actors.tools.definitions import read_definition
from playbill_events.errors import UsageError

DOTTED = ".".join("a" * 30_000)
BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))
REFUSED = {
    "key": (parse_toml, f"{DOTTED} = 1", "more than 32 parts"),
    "header": (parse_toml, f"[[{DOTTED}]]", "more than 32 parts"),
    "quoted": (parse_toml, " . ".join(["'a'", '"b\\""'] * 5000) + " = 1", "more than 32 parts"),
    "inline": (parse_toml, f'x = {{ s = """a"""", {DOTTED} = 1 }}', "more than 32 parts"),
    "many": (parse_toml, "".join(f"k{n}{'.a' * 30} = 1\n" for n in range(2000)), "50,000 dots"),
    "arrays": (parse_toml, f"x = {'[' * 150}{']' * 150}", "100 levels"),
    "tables": (parse_toml, "x = " + "{a = " * 20_000, "100 levels"),
    "json": (parse_json, "[" * 150 + "]" * 150, "100 levels"),
    "unclosed json": (parse_json, '{"a":' * 50_000, "100 levels"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_document_that_nests_too_far_is_refused(name):
    parse, text, cause = REFUSED[name]
    with pytest.raises(UsageError, match=cause):
        parse(text, "file")


def test_dots_in_strings_and_comments_are_only_text():
    text = f'# {DOTTED}\na.b = \'{DOTTED}\'\nc = """\n\\"""{DOTTED}"""\nd = \'\'\'\n{DOTTED}\'\'\''
    assert parse_toml(text, "file") == tomllib.loads(text)


@pytest.mark.parametrize(
    ("header", "cause"),
    [(BOMB, "aliases"), ("a: &a [*a]\n", "aliases"), ("a: " + "[" * 90_000 + "\n", "100 levels")],
    ids=["bomb", "circle", "deep"],
)
def test_a_yaml_header_that_unfolds_too_far_is_refused(tmp_path, header, cause):
    (path := tmp_path / "SKILL.md").write_text(f"---\ndescription: &d Mine\n{header}---\n")
    with pytest.raises(UsageError, match=cause):
        read_definition(path, "mine")
    path.write_text("---\ndescription: &d Mine\nname: *d\n---\n")
    assert read_definition(path, "other").name == "Mine"


@pytest.mark.parametrize("name", ["p.toml", ".playbill/settings.toml"])
def test_one_long_dotted_key_is_a_usage_error(cli, name):
    cli.write("p.toml", '[[step]]\nid = "a"\nrun = "true"')
    cli.write(name, f"{DOTTED} = 1")
    assert "more than 32 parts" in cli("run", "p.toml", code=2).stderr
