# SPDX-License-Identifier: MIT
"""The manual's pages, and the code on them."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
DIGITS = ROOT / "examples/digits"
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    """The fenced blocks of that language, in order."""
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def block_with(page, language, text):
    (found,) = [block for block in blocks(page, language) if text in block]
    return found


def run(*command, **options):
    """The output of a command that must succeed."""
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=3600, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def shell(script, *arguments, **options):
    return run("bash", "-euo", "pipefail", "-c", script, "bash", *arguments, **options)
