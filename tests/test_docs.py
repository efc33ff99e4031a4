"""Run the examples in the README and the manual, and check the output that they document."""

import re
import shlex
from pathlib import Path

import pytest

from docs import reference
from foldwise._cli import main

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
MANUAL_PAGES = sorted(ROOT.glob("docs/*.md"))

# A Python block, and optionally a text block directly after it, which holds lines of its output.
PYTHON_BLOCK = re.compile(r"^```python\n(?P<code>.*?)^```\n(?:\n```text\n(?P<output>.*?)^```$)?", re.M | re.S)
CONSOLE_BLOCK = re.compile(r"^```console\n\$ foldwise (?P<arguments>.*?)\n(?P<output>.*?)^```$", re.M | re.S)
# The path of a Markdown link to a file of the repository, without its fragment.
RELATIVE_LINK = re.compile(r"\]\((?!http)([^)#]+)")


def read_page(page):
    return page.read_text(encoding="utf-8")


def find_pages(pattern):
    """Return a pytest parameter for each page that contains `pattern`."""
    return [pytest.param(page, id=page.name) for page in [README, *MANUAL_PAGES] if pattern.search(read_page(page))]


def assert_output_contains(actual_output, expected_output):
    """Assert that each expected line was printed, in any order. Indentation, blank lines and "..." are ignored."""
    accepted_lines = {line.strip() for line in actual_output.splitlines()} | {"", "..."}
    missing_lines = [line for line in expected_output.splitlines() if line.strip() not in accepted_lines]
    assert not missing_lines, actual_output


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", find_pages(PYTHON_BLOCK))
def test_python_blocks_run_in_order(page, capsys):
    text = read_page(page)
    namespace = {"__name__": "__main__"}
    for block in PYTHON_BLOCK.finditer(text):
        padding = "\n" * text.count("\n", 0, block.start("code"))  # so that a traceback has the page's line numbers
        exec(compile(padding + block["code"], str(page), "exec"), namespace)
        assert_output_contains(capsys.readouterr().out, block["output"] or "")


@pytest.mark.parametrize("page", find_pages(CONSOLE_BLOCK))
def test_commands_print_documented_output(page, capsys):
    for block in CONSOLE_BLOCK.finditer(read_page(page)):
        with pytest.raises(SystemExit) as exit_info:
            main(shlex.split(block["arguments"]))
        assert not exit_info.value.code
        assert_output_contains(capsys.readouterr().out, block["output"])


def test_readme_links_to_every_page():
    linked_paths = {ROOT / path for path in RELATIVE_LINK.findall(read_page(README))}
    assert [path for path in linked_paths if not path.exists()] == []
    assert set(MANUAL_PAGES) - linked_paths <= {ROOT / "docs" / "index.md"}


def test_reference_pages_are_current():
    outdated_pages = [page.name for page, expected in reference.render_pages().items() if read_page(page) != expected]
    assert outdated_pages == []
