"""Generate api.md from the docstrings, and commands.md from `--help`: python -m docs.reference

The text above `MARKER` in each page is not generated, and is preserved.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import click

import foldwise as fw
from foldwise._cli import foldwise

MARKER = "<!-- The rest is written by `python -m docs.reference`. -->\n"

_LINE_WIDTH = 120
_HELP_WIDTH = 110
# The members of these base classes are documented once, above the marker.
_COMMON_BASE_NAMES = ("Result", "Document")
# In a NumPy docstring: an underlined section title, and an unindented line of names with its indented description.
_SECTION_TITLE_PATTERN = re.compile(r"^(\w+)\n-{3,}\n", re.MULTILINE)
_SECTION_ENTRY_PATTERN = re.compile(r"^(\S.*)\n((?: {4}.*\n?)+)", re.MULTILINE)


def render_pages() -> dict[Path, str]:
    """Return the up-to-date content of each reference page, without writing it."""
    api_path = Path(__file__).with_name("api.md")
    commands_path = Path(__file__).with_name("commands.md")
    return {
        api_path: _render_page(api_path, _iter_api_blocks()),
        commands_path: _render_page(commands_path, _iter_command_blocks()),
    }


def _render_page(path: Path, blocks: Iterable[str]) -> str:
    """Return the page at `path`, with the Markdown `blocks` in place of the text below its marker."""
    introduction, _, _ = path.read_text("utf-8").partition(MARKER)
    return "\n\n".join([introduction + MARKER.strip(), *blocks]) + "\n"


def _iter_api_blocks() -> Iterator[str]:
    """Yield the blocks for each public name: functions first and then classes, each in alphabetical order."""
    for name in sorted(fw.__all__, key=lambda name: (inspect.isclass(getattr(fw, name)), name)):
        public_object = getattr(fw, name)
        yield f"## `{name}`"
        # Users do not construct results or exceptions, so their signatures are omitted.
        is_result_or_exception = hasattr(public_object, "to_dict") or name == "InputError"
        if not is_result_or_exception:
            yield textwrap.fill(f"`{name}{_format_signature(public_object)}`", _LINE_WIDTH)
        yield from _iter_docstring_blocks(inspect.getdoc(public_object) or "")
        if inspect.isclass(public_object):
            member_items = list(_iter_member_items(public_object))
            if member_items:
                yield "\n".join(member_items)


def _format_signature(function: Callable[..., Any]) -> str:
    """Return the parameters in parentheses, without `self` and without annotations."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(parameters))


def _iter_docstring_blocks(docstring: str) -> Iterator[str]:
    """Convert a NumPy docstring to its summary, and a title and a list for each section but Examples."""
    summary, *titles_and_bodies = _SECTION_TITLE_PATTERN.split(docstring)
    yield summary.strip()
    for title, body in zip(titles_and_bodies[::2], titles_and_bodies[1::2], strict=True):
        if title == "Examples":
            continue
        items = []
        for names, description in _SECTION_ENTRY_PATTERN.findall(body):
            label = ", ".join(f"`{name}`" for name in names.split(", "))
            items.append(_format_list_item(label, description))
        yield f"{title}:"
        yield "\n".join(items)


def _iter_member_items(cls: type) -> Iterator[str]:
    """Yield a list item for each public property and method of `cls`."""
    for name in _list_member_names(cls):
        descriptor = inspect.getattr_static(cls, name)
        if isinstance(descriptor, property | cached_property):
            yield _format_list_item(f"`{name}`", descriptor.__doc__ or "")
            continue
        method = getattr(cls, name)
        # Every result has `to_dict`, and scikit-learn generates methods such as `set_fit_request`.
        if callable(method) and name != "to_dict" and not name.endswith("_request"):
            description = " ".join(_iter_docstring_blocks(inspect.cleandoc(method.__doc__ or "")))
            yield _format_list_item(f"`{name}{_format_signature(method)}`", description)


def _list_member_names(cls: type) -> list[str]:
    """Return the public names that foldwise defines in `cls` and its bases, other than the common bases."""
    names = []
    for base in cls.__mro__:
        if base.__module__.startswith("foldwise.") and base.__name__ not in _COMMON_BASE_NAMES:
            names += [name for name in vars(base) if not name.startswith("_")]
    return list(dict.fromkeys(names))


def _format_list_item(label: str, description: str) -> str:
    """Return a wrapped Markdown list item. A list inside `description` is flattened to running text."""
    without_bullets = description.replace("\n- ", " ").replace(": - ", ": ")
    text = " ".join(without_bullets.split())
    item = f"- {label}: {text}" if text else f"- {label}"
    return textwrap.fill(item, _LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False)


def _iter_command_blocks() -> Iterator[str]:
    """Yield a heading and the `--help` text for each subcommand."""
    root_context = click.Context(
        foldwise, info_name="foldwise", terminal_width=_HELP_WIDTH, **foldwise.context_settings
    )
    for name in foldwise.list_commands(root_context):
        command = foldwise.get_command(root_context, name)
        assert command is not None
        help_text = command.get_help(click.Context(command, root_context, name))
        yield f"## `{name}`"
        yield f"```\n{help_text}\n```"


if __name__ == "__main__":
    for page_path, content in render_pages().items():
        page_path.write_text(content, "utf-8")
