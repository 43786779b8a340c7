# SPDX-License-Identifier: MIT
"""The distribution, its type stubs and its page."""

import doctest
import importlib.metadata
import re

import npu
import pytest


def test_the_distribution_is_libnpu_and_is_typed():
    distribution = importlib.metadata.distribution("libnpu")
    assert distribution.version == npu.__version__
    assert {"npu/py.typed", "npu/_native.pyi"} <= set(map(str, distribution.files))


def test_the_stubs_list_what_the_extension_has(root):
    stubs = (root / "userspace/python/npu/_native.pyi").read_text()
    for text in re.split(r"^class ", stubs, flags=re.MULTILINE)[1:]:
        actual = vars(getattr(npu._native, text.partition(":")[0]))
        public = {name for name in actual if not name.startswith("_")}
        assert set(re.findall(r"def ([a-z]\w*)", text)) == public


@pytest.mark.parametrize("name", ["python.md", "camera.md"])
def test_the_pages_examples_give_what_they_show(root, monkeypatch, name):
    monkeypatch.chdir(root)
    text = (root / "docs" / name).read_text().replace("```", "")
    page = doctest.DocTestParser().get_doctest(text, {}, name, None, 0)
    results = doctest.DocTestRunner().run(page)
    assert results.failed == 0 and results.attempted == text.count(">>> ") > 0
