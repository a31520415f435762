"""The page of labels and annotations, against the keys in the source and the chart."""

import re

from tests.docs.manual import ROOT

KEY = re.compile(r"(?:llmoperator\.dev|\{GROUP\})/([a-z][-a-z0-9]*)")
# The API's version, and the local cluster's volume provisioner.
NOT_KEYS = {"v1alpha1", "local"}


def test_the_page_lists_exactly_the_keys_that_are_in_use():
    files = [
        *ROOT.glob("operator/**/*.py"),
        *ROOT.glob("charts/*/templates/*"),
        *ROOT.glob("charts/*/*.yaml"),
    ]
    used = {name for file in files for name in KEY.findall(file.read_text())} - NOT_KEYS
    page = (ROOT / "docs/reference/labels-and-annotations.md").read_text()
    listed = set(re.findall(r"^\| `llmoperator\.dev/([-a-z0-9]+)` \|", page, re.M))
    assert "replan" in used
    assert listed == used
