"""An instance's source, and the headers that a source needs."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import jinja2

from ckgen.files import TEMPLATES
from ckgen.hardware.targets import Target
from ckgen.spec.instance import Instance


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters["cpp"] = lambda flag: "true" if flag else "false"
    return environment


def render_template(name: str, **values: object) -> str:
    return _environment().get_template(name).render(**values)


def capabilities(target: Target) -> str:
    """What a source must define before it includes a target header."""
    return render_template("target.j2", target=target)


def render(instance: Instance) -> str:
    text = render_template(instance.template, instance=instance)
    start = max((line.end() for line in re.finditer(r"^#include .*\n", text, re.MULTILINE)), default=0)
    # The body goes into a namespace of its own, where what it names as ::Name now is.
    body = text[start:].replace("= ::", f"= {instance.name}::")
    framed = render_template("source.j2", instance=instance, includes=text[:start], body=body)
    return capabilities(instance.target) + framed


def include_folders(isa: str) -> tuple[Path, ...]:
    """The include path picks the target header, so that kernel code needs no `#if`."""
    return TEMPLATES / "arch" / isa, TEMPLATES


def headers_of(source: str, folders: Sequence[Path]) -> dict[str, str]:
    """The text of each header that `source` includes from `folders`, directly or not."""
    headers: dict[str, str] = {}
    unread = [source]
    while unread:
        for name in re.findall(r'^#include ["<](.+)[">]', unread.pop(), re.MULTILINE):
            if name in headers:
                continue
            if path := next((folder / name for folder in folders if (folder / name).is_file()), None):
                headers[name] = path.read_text(encoding="utf-8")
                unread.append(headers[name])
    return dict(sorted(headers.items()))


def write_headers(folder: Path, headers: dict[str, str]) -> None:
    for name, text in headers.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
