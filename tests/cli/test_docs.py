"""The docs name only pages, options, make targets and C names that exist, and leave no option out."""

import functools
import re
from pathlib import Path

import pytest
from conftest import ROOT
from test_manual import helps

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FLAG = r"(?<![\w-])--[a-z][\w-]*\w\b(?!-)"
C_NAME = r"\b(?:hd|HD)_\w+"
MPIRUN_FLAGS = {"--allow-run-as-root", "--bind-to", "--mca", "--oversubscribe"}

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@functools.cache
def options() -> dict[str, set[str]]:
    return {name: set(re.findall(rf"^  ({FLAG})", text, re.MULTILINE)) for name, text in helps()}


@functools.cache
def c_names() -> set[str]:
    headers = [*(ROOT / "include").rglob("*.h"), *(ROOT / "src").rglob("*.h")]
    return {name for header in headers for name in re.findall(C_NAME, header.read_text())}


def prose(page: Path) -> str:
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def code(page: Path) -> list[str]:
    """Its indented lines and its spans between backquotes."""
    lines = re.findall(r"^    (?:\$ )?(\S.*)", prose(page), re.MULTILINE)
    return lines + [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose(page))]


def links(page: Path) -> list[str]:
    return [target for target in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in target]


def anchors(page: Path) -> set[str]:
    titles = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles}


@each_page
def test_links_resolve(page: Path) -> None:
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_links_every_page() -> None:
    assert {ROOT / link for link in links(PAGES[0])} >= set(PAGES[1:])


def test_the_pages_that_the_source_cites_exist() -> None:
    for folder in ["cli", "include", "python", "src"]:
        for path in [*(ROOT / folder).rglob("*.[ch]"), *(ROOT / folder).rglob("*.py")]:
            assert all((ROOT / page).exists() for page in re.findall(r"docs/[\w-]+\.md", path.read_text())), (
                path
            )


@each_page
def test_options_exist(page: Path) -> None:
    scripts = "".join(path.read_text() for path in (ROOT / "bench").glob("*.py"))
    anywhere = MPIRUN_FLAGS.union(*options().values(), re.findall(rf'add_argument\(\s*"({FLAG})', scripts))
    commands = "|".join(sorted(options(), key=len, reverse=True))
    for text in code(page):
        if call := re.search(rf"(?:^|[ /])hardy ({commands})\b([^#]*)", text):
            one_dash = {f"-{word}" for word in re.findall(r"[ \[](-[a-z]\w+)", call[2])}
            assert {*re.findall(FLAG, call[2]), *one_dash} <= options()[call[1]], text
        elif text.startswith("--"):
            assert set(re.findall(FLAG, text)) <= anywhere, text


def test_every_option_is_documented() -> None:
    documented = {flag for page in PAGES for flag in re.findall(FLAG, page.read_text())}
    assert set().union(*options().values()) - documented == set()


@each_page
def test_make_targets_exist(page: Path) -> None:
    rules = re.findall(r"^([a-z][\w -]*):", (ROOT / "Makefile").read_text(), re.MULTILINE)
    named = {match[1] for text in code(page) if (match := re.match(r"make ([a-z][\w-]*)", text))}
    assert named <= set(" ".join(rules).split())


@each_page
def test_c_names_exist(page: Path) -> None:
    assert set(re.findall(C_NAME, page.read_text())) <= c_names()
