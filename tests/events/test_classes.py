"""Whatever first uses a class, it behaves as attrs' own does."""

import copy
import inspect
import pickle
import pkgutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import attrs
import pytest
from cattrs import structure

from playbill_events import classes
from playbill_events.base import Blob


def family(library):
    @library.frozen
    class Parent:
        name: str
        tags: list[str] = attrs.Factory(list)
        key: str = attrs.field(default="secret", repr=False, eq=False)

    @library.define(kw_only=True)
    class Child(Parent):
        size: int = 1

    @library.define
    class Counter:
        count: int = 0

    @library.define
    class Own:
        count: int

        def __init__(self):
            self.count = 7

        def __repr__(self):
            return f"own {self.count}"

    class Plain(Parent):
        def __init__(self):
            super().__init__("plain")

    return Parent, Child, Counter, Own, Plain


def refusal(action):
    with pytest.raises((AttributeError, TypeError)) as caught:
        action()
    return caught.type


def matched(cls):
    match cls("a"):
        case cls(name):
            return name


USES = {
    "make": lambda parent, *_: repr(parent("a")),
    "compare": lambda parent, *_: (parent("a") == parent("a"), parent("a") == parent("b")),
    "compare across": lambda parent, child, *_: (parent("a") == child("a"), parent("a") != "a"),
    "leave a field out": lambda parent, *_: parent("a", key="b") == parent("a"),
    "inherit a hash": lambda _, child, *__: len({child("a", ()), child("a", ())}),
    "hash": lambda parent, *_: len({parent("a", ()), parent("a", ())}),
    "match": lambda parent, *_: matched(parent),
    "copy": lambda parent, *_: repr(copy.deepcopy(attrs.evolve(parent("a"), tags=["t"]))),
    "fields": lambda _, child, *__: list(attrs.fields_dict(child)),
    "signature": lambda _, child, *__: str(inspect.signature(child)),
    "read": lambda _, child, *__: repr(structure({"name": "a", "size": 2}, child)),
    "inherit frozen": lambda _, child, *__: refusal(lambda: setattr(child("a"), "size", 2)),
    "hash a mutable": lambda _, __, counter, *___: refusal(lambda: hash(counter())),
    "own methods": lambda *made: repr(made[3]()),
    "plain subclass": lambda *made: repr(made[4]()),
}


@pytest.mark.parametrize("use", USES.values(), ids=USES)
def test_the_first_use_of_a_class_gives_what_attrs_gives(use):
    assert use(*family(classes)) == use(*family(attrs))


def test_threads_may_use_a_class_first_at_once():
    parents = [family(classes)[0] for _ in range(20)]
    with ThreadPoolExecutor(4) as pool:
        made = pool.map(lambda cls: cls("a") == cls("a"), [c for c in parents for _ in range(4)])
    assert all(made)


def test_unpickling_may_be_a_first_use():
    code = "import pickle, sys; print(len(set(pickle.load(sys.stdin.buffer))))"
    twins = pickle.dumps([Blob("a", 1), Blob("a", 1)])
    assert subprocess.check_output([sys.executable, "-c", code], input=twins) == b"1\n"


@pytest.mark.slow
def test_every_class_can_be_finished_and_no_property_hides_a_field():
    found = set()
    for layer in ("events", "projections", "actors", "hosts"):
        package = import_module(f"playbill_{layer}")
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            if "demo_sample" not in module.name and not module.name.endswith("__main__"):
                members = inspect.getmembers(import_module(module.name), inspect.isclass)
                found |= {cls for _, cls in members if attrs.has(cls)}
    assert len(found) > 400
    for cls in found:
        for name, field in attrs.fields_dict(cls).items():
            assert not isinstance(getattr(cls, name, None), property), (cls, name)
            assert field.eq_key is None, "the shared `__eq__` takes no key"
