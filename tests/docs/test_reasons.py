"""The troubleshooting page lists every reason, and no others."""

import re
from typing import get_args

from llm_operator.portable.reasons import Reason
from tests.docs.manual import ROOT


def test_troubleshooting_lists_each_reason_once():
    cells = re.findall(r"^\| (`.*?`) \|", (ROOT / "docs/how-to/troubleshooting.md").read_text(), re.M)
    assert sorted(re.findall(r"`(\w+)`", " ".join(cells))) == sorted(get_args(Reason))


def test_every_reason_is_used():
    paths = (path for path in (ROOT / "operator/llm_operator").rglob("*.py") if path.name != "reasons.py")
    quoted = {word for path in paths for word in re.findall(r'"(\w+)"', path.read_text())}
    assert set(get_args(Reason)) - quoted == set()
