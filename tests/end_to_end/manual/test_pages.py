"""What holds for all pages: each block has a test, each link works, and they are short."""

import importlib
import re
from pathlib import Path

import pytest
from end_to_end.manual.pages import (
    BLOCKS,
    FENCE,
    PAGES,
    TESTED,
    blocks_of,
    check_shown,
    files,
    runs,
)
from launching import ROOT


def test_every_block_has_a_test():
    for module in Path(__file__).parent.glob("test_*.py"):
        importlib.import_module(f"end_to_end.manual.{module.stem}")
    assert [f"{block.page}:{block.line}" for block in BLOCKS if block not in TESTED] == []


def test_no_fence_is_left_open():
    assert [page for page, text in PAGES.items() if re.search("```|~~~", FENCE.sub("", text))] == []


def test_blocks_are_found_in_lists_and_quotations_and_inside_longer_fences():
    text = "1. Do\n\n   ```sh\n   ls\n   ```\n\n> ~~~c\n> int a;\n> ~~~\n\n````\n```\n````\n"
    found = [(block.line, block.language, block.text) for block in blocks_of("page", text)]
    assert found == [(3, "sh", "ls\n"), (7, "c", "int a;\n"), (11, "", "```\n")]


def test_shown_output_may_differ_in_numbers_and_hosts_but_not_in_words_or_order():
    output = "rank 12 (node-3.a) took 1.5e-05 s\nanother line\nloss   0.25  █▁\n"
    check_shown("rank 0 (vm) took 2 s\n\nloss 3 ▁▂▃\n", output)
    for wrong in "rank 0 (vm) took 2 ms", "rank 0 (vm) took", "loss 3 ▁\nanother line":
        with pytest.raises(AssertionError):
            check_shown(wrong, output)


@runs("docs/reference/c.md", code="int main")
def test_the_c_program_is_the_one_that_the_tests_of_linking_run(code):
    test = (ROOT / "tests/end_to_end/linking/test_makefiles.py").read_text()
    assert "docs/reference/c.md" in test
    assert code == next(block.text for block in BLOCKS if block.language == "c")


def prose_of(page):
    return FENCE.sub("", page.read_text())


def leads_somewhere(target, anchor):
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose_of(target), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings)


def test_every_link_has_its_file_and_heading():
    links = [
        (page, path, anchor)
        for page in map(ROOT.joinpath, PAGES)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page))
    ]
    assert len(links) > len(PAGES)
    assert [
        f"{page.relative_to(ROOT)}: {path}#{anchor}"
        for page, path, anchor in links
        if not leads_somewhere(page.parent / path if path else page, anchor)
    ] == []


def test_every_page_that_a_file_mentions_exists():
    mention = re.compile(r"\b(docs/[a-z][\w/-]*\.md)(?:#([\w-]+))?")
    mentions = [
        (name, path, anchor)
        for name in files()
        for path, anchor in mention.findall((ROOT / name).read_text(errors="replace"))
    ]
    assert any(name not in PAGES for name, _, _ in mentions)
    assert [
        f"{name}: {path}#{anchor}"
        for name, path, anchor in mentions
        if not leads_somewhere(ROOT / path, anchor)
    ] == []


def test_all_pages_together_have_at_most_22000_words():
    assert sum(len(text.split()) for text in PAGES.values()) <= 22_000
