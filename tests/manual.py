"""The manual's pages, and the code in them."""

import re
import shlex

from tests.oracles import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    """The words of each command in the page's shell blocks."""
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").replace("&&", "\n").splitlines()
    return [shlex.split(line, comments=True) for line in lines if line.strip()]
