"""Every link in the lessons and the manual leads somewhere: in JupyterLab, on GitHub and on the site.

An anchor is spelt as JupyterLab spells it, with the heading's capitals. GitHub ignores case, and the site converts it.
"""

import os
import re
from urllib.parse import unquote

import pytest

from cutlass_nb.course import pages
from tests.course.notebooks import LESSONS, ROOT, cells, headings, links, prose

FILES = pages.files()  # those of a `cutlass-nb lab` copy, and of the site
PAGES = [ROOT / name for name in FILES if name.endswith((".md", ".ipynb"))]


def anchors(path):
    return [re.sub(r"[`*]", "", heading).replace(" ", "-") for heading in headings(path)]


def slug(anchor):
    """The anchor that GitHub gives a heading of a Markdown file, and that the site gives any heading."""
    return re.sub(r"[^\w-]", "", anchor.lower())


def fault(page, link):
    name, _, anchor = unquote(link).partition("#")
    target = os.path.relpath(page.parent / name if name else page, ROOT).replace(os.sep, "/")
    if target not in FILES:
        return "that file is not among those of cutlass_nb/course/pages.py"
    if not anchor:
        return None
    alike = [each for each in anchors(ROOT / target) if slug(each) == slug(anchor)]
    if alike != [anchor]:
        return f"JupyterLab needs #{alike[0]}" if len(alike) == 1 else f"{len(alike)} headings have that name"
    if target.endswith(".md") and slug(anchor) != anchor.lower():
        return "GitHub and JupyterLab spell that heading differently; take the punctuation out of it"
    return None


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page):
    assert {link: why for link in links(prose(page)) if (why := fault(page, link))} == {}


@pytest.mark.parametrize("link", ["../docs/glossary.md#Warp", "../docs/glossary.md#woof", "../Makefile", "#exercises"])
def test_a_link_that_misses_anywhere_is_caught(link):
    assert fault(LESSONS[0], link)


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_links_its_terms_to_the_glossary(lesson):
    """A term is in italics where a lesson introduces it."""
    glossary = {term.lower(): term.replace(" ", "-") for term in headings(ROOT / "docs/glossary.md")}
    text = prose(lesson).partition("## Exercises")[0]
    words = {" ".join(each.lower().split()).removesuffix("s") for each in re.findall(r"(?<!\*)\*([\w\s-]+)\*", text)}
    wanted = {f"../docs/glossary.md#{glossary[word]}" for word in words & set(glossary)}
    assert wanted
    assert wanted - set(links(text)) == set()


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_lesson_links_each_kernel_that_it_quotes_or_names_to_its_source(lesson):
    names = re.findall(r'(?:excerpt\(|kernel=)"([\w.]+)"', "\n".join(cells(lesson, "code")))
    linked = {link.rpartition("/")[2] for link in links(prose(lesson))}
    assert {name if "." in name else f"{name}.cu" for name in names} - linked == set()
