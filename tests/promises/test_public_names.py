"""No public name, argument or flag goes away. Run this file to add the new ones to the snapshot."""

import inspect
import typing
from dataclasses import fields
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import pytest

import keras_attn as ka

pytestmark = pytest.mark.once
SNAPSHOT = Path(__file__).with_name("public_names.txt")
SET_BY_THE_CLASS = {
    **dict.fromkeys(("BahdanauAttention", "GatedAttention", "AttentionPooling"), ("score",)),
    "SceneBatches": ("conditions",),
}


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("keras_attn")


def arguments(name, function):
    """Say what a caller may rely on: each argument's name, its place, and leaving it out."""
    given = [x for x in inspect.signature(function).parameters.values() if x.name != "self"]
    for place, x in enumerate(given):
        if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD):
            yield f"{name}({'*' if x.kind == x.VAR_POSITIONAL else '**'})"
        else:
            at = "" if x.kind == x.KEYWORD_ONLY else f" at {place}"
            yield f"{name}({x.name}){at}" + " optional" * (x.default is not x.empty)


def passed_on(name, cls):
    """Name the arguments that reach a base class of ours through `**kwargs`."""
    taken = set(SET_BY_THE_CLASS.get(cls.__name__, ()))
    for base in filter(is_ours, cls.__mro__):
        if not inspect.isfunction(vars(base).get("__init__")):
            continue
        given = inspect.signature(base.__init__).parameters.values()
        for x in given:
            is_own = base.__init__ is cls.__init__
            if x.default is not x.empty and x.name not in taken and not is_own:
                yield f"{name}({x.name}) optional"
        taken |= {x.name for x in given}
        if all(x.kind != x.VAR_KEYWORD for x in given):
            return


def describe(name, thing):
    yield name
    if inspect.ismodule(thing):
        own = [k for k, v in vars(thing).items() if getattr(v, "__module__", "") == thing.__name__]
        constants = [key for key in vars(thing) if key.isupper() and thing is ka.limits]
        for key in getattr(thing, "__all__", own + constants):
            if not key.startswith("_"):
                yield from describe(f"{name}.{key}", getattr(thing, key))
    elif inspect.isclass(thing):
        if inspect.isfunction(thing.__init__):
            yield from arguments(name, thing.__init__)
            yield from passed_on(name, thing)
        for base in filter(is_ours, thing.__mro__):
            for key in (key for key in vars(base) if not key.startswith("_")):
                member = getattr(thing, key, None)
                yield f"{name}.{key}"
                if inspect.isroutine(member) and is_ours(member):
                    yield from arguments(f"{name}.{key}", inspect.unwrap(member))
    elif inspect.isfunction(thing):
        yield from arguments(name, thing)


def choices(hint):
    found = typing.get_args(hint)
    return found if typing.get_origin(hint) is typing.Literal else sum(map(choices, found), ())


def public_names():
    found = {*describe("ka", ka), *describe("ka.sklearn", ka.sklearn)}
    found |= {*describe("ka.backend.replicas.part", ka.backend.replicas.part)}
    found |= {*describe("ka.backend.replicas.part.returns", type(ka.backend.replicas.part()))}
    found |= {f"{kind} {name}" for kind in ka.registry.KINDS for name in ka.available(kind)}
    for point in entry_points(group="keras_attn.recipes"):
        if is_ours(point.load()):
            options = import_module(point.module).Options
            for field in fields(options):
                flag = f"keras-attn {point.name} --{field.name.replace('_', '-')}"
                found |= {flag, *(f"{flag} {choice}" for choice in choices(field.type))}
    return found


def broken(promised, present):
    """An argument may become optional or gain a place, but a new one must be optional."""
    kept = present | {line.removesuffix(" optional") for line in present}
    kept |= {line.partition(" at ")[0] + " optional" * line.endswith("optional") for line in kept}
    required = {x for x in present - promised if "(" in x and not x.endswith(("optional", "*)"))}
    return sorted(promised - kept | {x for x in required if x.partition("(")[0] in promised})


def test_nothing_public_has_gone():
    assert broken({*SNAPSHOT.read_text().splitlines()}, public_names()) == []


def test_the_snapshot_has_all_that_is_public():
    assert public_names() - {*SNAPSHOT.read_text().splitlines()} == set(), __doc__


@pytest.mark.parametrize(
    "later, is_kept",
    [
        (lambda a=0, b=1, c=2, d=3: 0, True),
        (lambda a, *, c=2: 0, False),
        (lambda a, b, *, c=2: 0, False),
        (lambda a, d=3, b=1, *, c=2: 0, False),
        (lambda a, b=1, *, c=2, d: 0, False),
    ],
)
def test_a_break_is_seen(later, is_kept):
    promised = {*describe("f", lambda a, b=1, *, c=2: 0)}
    assert (not broken(promised, {*describe("f", later)})) == is_kept


if __name__ == "__main__":
    promised = {*SNAPSHOT.read_text().splitlines()} if SNAPSHOT.exists() else set()
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(promised | public_names())))
