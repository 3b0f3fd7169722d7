"""The package keeps the shape that `docs/architecture.md` describes, and a complete reference."""

import ast
import inspect
import re
import textwrap
from pathlib import Path

import pytest

import keras_attn as ka

pytestmark = pytest.mark.once
PACKAGE = Path(ka.__file__).parent
MODULES = [ka, ka.sklearn, *(x for name in ka.__all__ if inspect.ismodule(x := getattr(ka, name)))]
PUBLIC = [*{getattr(module, name): 0 for module in MODULES for name in module.__all__}]
CLASSES = [*filter(inspect.isclass, PUBLIC)]
SMALL_PLUGINS = {
    ka.registry.lookup(kind, name)
    for kind in {*ka.registry.KINDS} - {"layer", "model"}
    for name in ka.available(kind)
}
# Keras' documentation covers these.
KERAS_HOOKS = re.compile(
    r"build|(get|from|build_from|compile_from)_(build_|compile_)?config|compute_\w+|on_\w+|"
    r"(save|load)_own_variables|(train|test)_step|update_state|result"
)


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("keras_attn")


def public_functions():
    yield from (x for x in PUBLIC if inspect.isfunction(x))
    for cls in CLASSES:
        for name, member in inspect.getmembers(cls, inspect.isroutine):
            if is_ours(member) and name[0] != "_" and not KERAS_HOOKS.fullmatch(name):
                yield getattr(member, "__func__", member)


def documented(docstring):
    return set(re.findall(r"^ {4}\**(\w+):", docstring or "", re.MULTILINE))


def arguments(function):
    return {*inspect.signature(function).parameters} - {"self", "cls"}


def returns_something(function):
    tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    return not isinstance(tree.returns, ast.Constant) or tree.returns.value is not None


@pytest.mark.parametrize("cls", CLASSES, ids=lambda cls: cls.__qualname__)
def test_a_public_class_stands_on_at_most_two_of_ours_in_one_line(cls):
    ours = [*filter(is_ours, cls.__mro__)]
    # A plugin may also extend another of its file, as a torus extends its lattice.
    siblings = [x for x in ours[1:] if x.__module__ == cls.__module__ and x in SMALL_PLUGINS]
    assert len(ours) - len(siblings) <= 3
    assert all(sum(map(is_ours, base.__bases__)) <= 1 for base in ours)


def test_no_file_outgrows_one_idea():
    files = (*PACKAGE.rglob("*.py"), *PACKAGE.with_name("recipes").rglob("*.py"))
    assert [file.name for file in files if len(file.read_text().splitlines()) > 500] == []


def test_every_public_function_documents_its_arguments_and_its_result():
    missing = []
    for function in set(public_functions()):
        docstring, name = inspect.getdoc(function) or "", function.__qualname__
        if not function.__doc__ and "." in name:  # an override keeps its base class's contract
            cls = next(x for x in CLASSES if getattr(x, function.__name__, None) is function)
            docstring = inspect.getdoc(getattr(cls, function.__name__)) or ""
        missing += [f"{name}({x})" for x in arguments(function) - documented(docstring)]
        if returns_something(function) and not re.search("Returns:|Yields:", docstring):
            missing.append(f"{name} ->")
    assert sorted(missing) == []


def test_every_public_class_documents_its_arguments():
    missing = [
        f"{cls.__qualname__}({name})"
        for cls in CLASSES
        if is_ours(cls.__init__)
        for name in arguments(cls.__init__) - {"args", "kwargs"}
        if not any(name in documented(inspect.getdoc(base)) for base in cls.__mro__)
    ]
    assert missing == []
