"""The help: every example in it must be a command that parses."""

import inspect
import re
import shlex
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

import pixmetrics as pm
from pixmetrics.cli import app
from pixmetrics.cli.overview import JOBS
from tests.commands import run

EXAMPLES = [example for rows in JOBS.values() for _, example, _ in rows]
NAMES = [example.split()[0] for example in EXAMPLES]
COMMANDS = [*(name for name in NAMES if name != "ensemble"), "ensemble choose", "ensemble score"]
RELEASED = "score pack report explain compare null evolve success gaze labels similar generate fetch bench demo info"
FUNCTIONS = "select duplicates summary distance match equalize receptive_field selectivity relate"


def parsed(line):
    """The context of the command that this line calls, which is not run."""
    words = shlex.split(line)
    context = typer.Context(typer.main.get_command(app))
    while hasattr(context.command, "get_command"):
        name = words.pop(0)
        command = context.command.get_command(context, name)
        context = typer.Context(command, context, name)
    return command.make_context(name, words, context.parent)


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_example_of_the_overview_parses(example):
    assert parsed(example).info_name in example.split()[:2]


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_shows_an_example_that_parses(name):
    shown = CliRunner().invoke(app, [*name.split(), "-h"]).output
    examples = re.findall(r"Example: pixmetrics (.*)\n\n", shown)
    assert examples, "its docstring must end with an example on one line"
    for example in examples:
        assert example.startswith(name) and parsed(example)


def test_the_overview_is_short_and_lacks_nothing():
    lines = run().stdout.splitlines()
    assert len(lines) <= 40 and max(map(len, lines)) < 80
    assert [line.split()[0] for line in lines if line.startswith("  ")] == NAMES
    assert {*RELEASED.split(), "ensemble"} <= set(NAMES) and len(set(NAMES)) == len(NAMES)


@pytest.mark.parametrize("name", FUNCTIONS.split())
def test_a_function_has_a_command_of_its_name(name):
    assert callable(getattr(pm, name))
    assert f"{name} [OPTIONS]" in CliRunner().invoke(app, [name, "--help"]).output


@pytest.mark.parametrize("name", [name for name in NAMES if callable(getattr(pm, name.replace("-", "_"), None))])
def test_a_flag_has_the_default_of_its_keyword(name):
    keywords = inspect.signature(getattr(pm, name.replace("-", "_"))).parameters
    for flag in typer.main.get_command(app).get_command(None, name).params:
        default = keywords[flag.name].default if flag.name in keywords else None
        if isinstance(default, int | float | str) and flag.default is not None:
            assert flag.default in (default, str(default)), flag.name


def test_a_mistyped_command_gets_a_hint():
    assert run("equalise", status=2).stderr == "pixmetrics: No such command 'equalise'. Did you mean 'equalize'?\n"


@pytest.mark.parametrize(
    "line, cure",
    [
        ("select s.csv --where 'a > 1' --where 'b > 1'", "--where .* join the conditions with AND"),
        ("compare s.csv --by a --by=b", "--by .* give it once"),
        ("ensemble score u.json a/ -o a.csv --output b.csv", "--output .* give it once"),
    ],
)
def test_a_repeated_flag_does_not_silently_replace_the_first(line, cure):
    with pytest.raises(typer.TyperException, match=cure):
        parsed(line)


def test_lists_and_switches_may_be_repeated():
    given = parsed("score a/ b/ -m parts -m tamura --strict --strict").params
    assert list(given["metrics"]) == ["parts", "tamura"] and given["strict"]


def test_help_is_a_word_too_and_names_no_python_types():
    shown = run("help", "score").stdout
    assert "Example: pixmetrics score" in shown and re.search(r"SOURCE +Images", shown) and "--strict" in shown


def test_a_missing_flag_says_what_it_takes():
    assert "phase, phase-histogram or pixels" in run("null", "photos/", status=2).stderr


def test_the_overview_imports_no_arrays():
    command = [sys.executable, "-X", "importtime", "-m", "pixmetrics", "--help"]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imported and "numpy" not in imported
