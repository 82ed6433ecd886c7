import subprocess
from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from playbill_actors.programs.language.quoting import render_command
from playbill_actors.programs.language.templates import evaluate, fill, render
from playbill_actors.programs.language.values import TemplateError

AWKWARD = st.lists(
    st.sampled_from([*"'\"`$\\ \n;#*(){}~!&é=", "$(echo x)", "{{ 7*7 }}", "EOF", "a"]), max_size=8
).map("".join)
PLACES = {
    "printf %s {{ v }}": "{}",
    "printf %s {{ v | string }}": "{}",
    "printf %s a{{ v }}b": "a{}b",
    "printf %s 'a {{ v }} b'": "a {} b",
    'printf %s "it\'s {{ v }} b"': "it's {} b",
    'printf %s "$(printf %s {{ v }}.)"': "{}.",
    'printf %s "$(printf %s "{{ v }}.")"': "{}.",
    'printf %s "${{ v }}"': "${}",
    "printf %s \\'{{ v }}": "'{}",
    ": # it's {{ v }}\nprintf %s {{ v }}": "{}",
    "x=ab; printf %s ${#x}$((1 << 1)){{ v }}": "22{}",
    "cat <<END\nit's {{ v }}\nEND\nprintf %s {{ v }}": "it's {0}\n{0}",
    "cat <<'END'\n$x {{ v }}\nEND": "$x {}\n",
}


def shell(command):
    return subprocess.run(["bash", "-c", command], capture_output=True).stdout.decode()


@settings(max_examples=60)
@given(AWKWARD)
def test_a_value_stays_text_whatever_quotes_surround_it(value):
    command = "\n".join(render_command(source, {"v": value}) for source in PLACES)
    assert shell(command) == "".join(shown.format(value) for shown in PLACES.values())


@pytest.mark.parametrize(
    ("source", "value"),
    [
        ("echo `echo {{ v }}`", "a b"),
        ("echo $(( {{ v }} + 1 ))", "x"),
        ("echo ${x:-{{ v }}}", "a}"),
        ("cat <<END\n{{ v }}\nEND", "a\nEND\nb"),
        ("echo {{ v }}", "a\0b"),
    ],
)
def test_a_value_that_cannot_be_kept_as_text_is_refused(source, value):
    with pytest.raises(TemplateError):
        render_command(source, {"v": value})


def test_a_list_is_one_word_for_each_item_and_raw_is_not_quoted():
    context = {"list": ["a b", "", 3], "pipe": "| tr a z"}
    assert (
        shell(render_command("printf '[%s]' {{ list }} {{ pipe | raw }}", context)) == "[z b][][3]"
    )


@pytest.mark.parametrize("value", [True, None, 1.5, "é", [1, "a"], {"items": None}])
def test_the_quick_path_and_jinja_show_a_value_alike(value):
    context = {"a": {"values": value}}
    assert render("{{ a.values }}", context) == render("{{ (a.values) }}", context)
    assert evaluate("a.values", context) == evaluate("(a.values)", context) == value


def test_a_text_that_is_one_insertion_keeps_its_type():
    assert fill(["{{ n }}", "{{ n }}{{ n }}", "n"], {"n": 4}) == [4, "44", "n"]


@pytest.mark.parametrize(
    "source",
    [
        "{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}",
        "{{ 'a' * 10**10 }}",
        "{{ 9**9**9 }}",
        "{{ 'a'.center(10**10) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{% set a = 'a' * 100000 %}{{ a | replace('a', a) }}",
        "{% set a = 'a' %}" + "{% set a = a ~ a %}" * 60,
        "{% set a = [1] %}" + "{% set a = [a, a] %}" * 60,
        "{% macro m() %}{{ m() }}{% endmacro %}",
        "{% include 'x' %}",
        "{{ [1, 2] | random }}",
        "{{ lipsum() }}",
        "{{ 'a'.upper }}",
        "{{ ''.__class__ }}",
        "{{ 1 / 0 }}",
        "{{ " + "(" * 2000 + "1" + ")" * 2000 + " }}",
    ],
    ids=lambda source: source[:40],
)
def test_a_template_that_is_unbounded_or_not_repeatable_is_an_error(source):
    with pytest.raises(TemplateError):
        render(source, {})


@pytest.mark.parametrize("code", ["hi < value", "f([1])", "a | b", "<img src=x>"])
def test_markdown_shows_quoted_code_with_no_backslash_and_no_markup(code):
    text = render("{{ v | markdown }}", {"v": f"Use `{code}`, not `this`."})
    assert MarkdownIt().render(text) == f"<p>Use `{escape(code)}`, not <code>this</code>.</p>\n"
