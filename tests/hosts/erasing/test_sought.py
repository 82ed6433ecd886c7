"""A text is found however the log spells or splits it, and nothing else is touched."""

import html
import json
import random
import shlex
from itertools import accumulate, pairwise
from urllib.parse import quote, quote_plus

import pytest

from playbill_events.errors import UsageError
from playbill_hosts.erasing.sought import MARK, Sought, without
from playbill_projections.text import cut, head_and_tail

ODD = "pä\\\\ss/'wo\"rd &\t😀x"
NAME, DECOMPOSED = "Zo\xeb M\xfcller-Lang", "Zoe\u0308 Mu\u0308ller-Lang"
KEY = "BEGIN THE KEY\nQUJDREVGR0hJSktM\n\n  TU5PUFFSU1RVVldY\nEND THE KEY"


@pytest.mark.parametrize(
    "spell",
    [
        str,
        lambda text: json.dumps(text)[1:-1],
        lambda text: json.dumps(json.dumps(text, ensure_ascii=False)[1:-1])[1:-1],
        lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
        lambda text: shlex.quote(text)[1:-1],
        quote,
        quote_plus,
        html.escape,
    ],
)
def test_each_spelling_is_replaced_whole(spell):
    assert Sought(f" {ODD}\n").replaced(f"a {spell(ODD)} b {spell(ODD)}") == f"a {MARK} b {MARK}"


@pytest.mark.parametrize(
    ("text", "left"),
    [
        (KEY, MARK),
        (KEY.replace("\n", "\r\n"), MARK),
        (json.dumps(KEY), f'"{MARK}"'),
        ("\n".join(f"{n:6}\t{line}" for n, line in enumerate(KEY.split("\n"))), f"     0\t{MARK}"),
        ("key:2:QUJDREVGR0hJSktM", f"key:2:{MARK}"),
        ("BEGIN THE KEY\nanother", "BEGIN THE KEY\nanother"),
    ],
)
def test_a_text_of_several_lines_is_found_as_tools_show_it(text, left):
    assert Sought(KEY).replaced(text) == left


@pytest.mark.parametrize(
    "given", [NAME, DECOMPOSED, NAME.replace(" ", "\xa0"), f"\x1b[31m{NAME}\x1b[0m"]
)
def test_a_text_is_found_whatever_copying_did_to_it(given):
    sought = Sought(given)
    for logged in (given, NAME, DECOMPOSED):
        assert sought.replaced(f"Call {logged}.") == f"Call {MARK}."
        assert sought.replaced(f"Call {logged[:-3]}…") == f"Call {MARK}…"
        assert sought.is_in(logged.encode("utf-16"))
    assert sought.replaced(other := "Call Zoe Muller-Lang.") == other


def test_what_a_cut_left_of_the_text_goes_too():
    sought = Sought(secret := "abcdefghijklmnopqrstuvwxyz")
    assert sought.replaced(cut(f"Use {secret}", 15)) == f"Use {MARK}…"
    shown = sought.replaced(head_and_tail(f"<{secret} {secret}>", 24))
    assert shown == f"<{MARK}\n[… 31 characters left out …]\n{MARK}>"
    assert sought.replaced(other := "abcdefghij and abcdefghiX…") == other


@pytest.mark.parametrize("codec", ["utf-8", "utf-16", "utf-16-be", "latin-1"])
def test_a_file_holds_the_text_in_any_usual_encoding(codec):
    sought = Sought("contraseña")
    assert sought.is_in(content := b"\xff\0" + "la contraseña".encode(codec))
    assert not sought.is_in(sought.replaced_in(content))
    assert not sought.is_in("la contrasena".encode(codec))


@pytest.mark.parametrize("seed", range(20))
def test_pieces_join_to_the_cleaned_text_wherever_they_are_split(seed):
    chance, sought = random.Random(seed), Sought("abababab1")
    text = "".join(chance.choices(["abababab1", "ab", "1", " "], k=30))
    ends = [0, *sorted(chance.choices(range(len(text)), k=25)), len(text)]
    pieces, spans = [text[start:end] for start, end in pairwise(ends)], sought.spans(text)
    offsets = accumulate(map(len, pieces), initial=0)
    cleaned = (without(piece, spans, at) for piece, at in zip(pieces, offsets, strict=False))
    assert "".join(cleaned) == text.replace("abababab1", MARK)


@pytest.mark.parametrize(
    "text",
    ["", "1234567\n", "  short   ", "REDACTED", "\x1b[1mREDACTED", "x" * 20_000, "k\0e\0y\0s\0"],
)
def test_a_text_that_cannot_be_erased_is_refused(text):
    with pytest.raises(UsageError):
        Sought(text)
