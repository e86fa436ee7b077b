"""The manual's links lead somewhere, and the commands in its recipes exist."""

import re
import shlex
from pathlib import Path
from urllib.parse import unquote

import click
import pytest

from hpcferry.cli.commands import _hpcferry

ROOT = Path(__file__).resolve().parents[1]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))
RECIPES = sorted((DOCS / "recipes").glob("*.md"))

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.MULTILINE | re.DOTALL)


def page_name(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def relative_links(page):
    """Returns the file and the anchor of each link and picture, except those with an https address."""
    targets = re.findall(r"\]\(([^)\s]+)", re.sub(r"`[^`]*`", "", prose(page)))
    parts = [unquote(target).partition("#") for target in targets if not target.startswith("https://")]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    """Returns the anchors that GitHub makes for the headings of a page."""
    found = set()
    for heading in re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE):
        anchor = plain = re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")
        repeats = 0
        while anchor in found:
            repeats += 1
            anchor = f"{plain}-{repeats}"
        found.add(anchor)
    return found


def command_lines(page):
    blocks = CODE_BLOCK.findall(page.read_text(encoding="utf-8"))
    lines = [line.strip() for block in blocks for line in block.replace("\\\n", " ").splitlines()]
    return [line for line in lines if line.startswith("hpcferry ")]


def parse(line):
    """Parses a command line without running it. Raises `click.UsageError` if the parser refuses the line."""
    name, *arguments = shlex.split(line, comments=True)
    command, context = _hpcferry, None
    while True:
        context = command.context_class(command, info_name=name, parent=context, **command.context_settings)
        # Group.parse_args would keep the subcommand's name in a private attribute. This returns it with the rest.
        rest = click.Command.parse_args(command, context, arguments)
        if not isinstance(command, click.Group) or not rest:
            return
        name, command, arguments = command.resolve_command(context, rest)


@pytest.mark.parametrize("page", [ROOT / "README.md", *PAGES], ids=page_name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    links = relative_links(page)
    assert [file for file, _ in links if not file.exists()] == []
    assert [f"{page_name(file)}#{anchor}" for file, anchor in links if anchor and anchor not in anchors(file)] == []


def test_no_link_leaves_the_manual_that_help_shows_offline():
    outside = [(page, file) for page in PAGES for file, _ in relative_links(page) if not file.is_relative_to(DOCS)]
    assert outside == []


def test_every_page_can_be_reached_from_the_first_page():
    reached = set()
    waiting = [DOCS / "index.md"]
    while waiting:
        page = waiting.pop()
        if page in PAGES and page not in reached:
            reached.add(page)
            waiting.extend(file for file, _ in relative_links(page))
    assert sorted(reached) == PAGES


@pytest.mark.parametrize("recipe", RECIPES, ids=page_name)
def test_the_commands_of_a_recipe_are_accepted(recipe, tmp_path, monkeypatch):
    (tmp_path / "plan.toml").touch()  # The parser checks that a migration's plan exists.
    monkeypatch.chdir(tmp_path)
    lines = command_lines(recipe)
    assert lines
    for line in lines:
        try:
            parse(line)
        except click.UsageError as error:
            pytest.fail(f"{line}: {error.format_message()}")


@pytest.mark.parametrize(
    "line",
    [
        "hpcferry cpoy a:/x b:/y",
        "hpcferry copy a:/x",
        "hpcferry copy a:/x b:/y --route fastest",
        "hpcferry sites add a --no-such-option",
    ],
)
def test_a_mistake_in_a_recipe_would_be_noticed(line):
    with pytest.raises(click.UsageError):
        parse(line)
