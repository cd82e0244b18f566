"""The project's Markdown pages and their fenced blocks, and how a test gets hold of a block.

Every block needs a test, or test_pages.py fails. `@runs` hands a test its blocks:

    @runs("docs/guides/meters.md", code="write_each")
    def test_a_vector_gets_a_curve_for_each_element(code): ...
"""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest
from launching import ROOT

# A fence may be indented, as in a list, or stand in a quotation.
FENCE = re.compile(r"^([ \t>]*)(`{3,}|~{3,})(.*)\n((?:.*\n)*?)\1\2[ \t]*$", re.MULTILINE)


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str


def files(pattern="*"):
    """What git tracks or would track, but for the files that earlier releases wrote."""
    stored = ":!tests/end_to_end/compatibility/stored"
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output([*command, pattern, stored], cwd=ROOT, text=True).split("\0")
    return sorted(name for name in names if (ROOT / name).is_file())


def blocks_of(page, text):
    for match in FENCE.finditer(text):
        indent, _, language, body = match.groups()
        body = "".join(line.removeprefix(indent) for line in body.splitlines(keepends=True))
        yield Block(page, text.count("\n", 0, match.start()) + 1, language.strip(), body)


PAGES = {name: (ROOT / name).read_text() for name in files("*.md")}
BLOCKS = [block for page, text in PAGES.items() for block in blocks_of(page, text)]
TESTED: set[Block] = set()


def take(page, phrase):
    """The page's one block with that phrase, which then counts as tested. It is for fixtures."""
    found = [block for block in BLOCKS if block.page == page and phrase in block.text]
    assert len(found) == 1, f"{page} has {len(found)} blocks with {phrase!r}"
    TESTED.add(found[0])
    return found[0].text


def runs(page, **phrases):
    """Each keyword names an argument of the test, which gets the block with that phrase."""
    texts = [take(page, phrase) for phrase in phrases.values()]
    return pytest.mark.parametrize(list(phrases), [texts], ids=[Path(page).stem])


NUMBER = r"-?\d+(?:[.,]\d+)*(?:e[-+]\d+)?"
VARYING = {
    r"\(vm\)": r"\([^\s()]+\)",  # The host.
    NUMBER: NUMBER,
    r"[▁-█]+": r"[▁-█]+",
    r" +": r" +",
}


def shape_of(line):
    """A pattern for the line with any numbers, host, curves and padding."""
    pattern = ""
    for piece in re.split(f"({'|'.join(VARYING)})", line):
        found = (any_ for one, any_ in VARYING.items() if re.fullmatch(one, piece))
        pattern += next(found, re.escape(piece))
    return pattern


def check_shown(shown, output):
    """Each line that a page shows has the shape of a whole line of the real output, in order."""
    rest = iter(output.splitlines())
    for line in filter(None, shown.splitlines()):
        found = any(re.fullmatch(shape_of(line), real.rstrip()) for real in rest)
        assert found, f"The page shows\n{line}\nbut the output is\n{output}"
