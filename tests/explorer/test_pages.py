"""What an exported page holds."""

import base64
import json
import re
import zlib

import numpy as np
import pytest
from browser import examples

from explorer import explore, export
from explorer.views.passes import PAGE


def answers_in(path):
    packed = re.search(r'id="ae-answers">([^<]*)<', path.read_text(encoding="utf-8"))[1]
    return dict(map(json.loads, zlib.decompress(base64.b64decode(packed)).splitlines()))


def count(answers, request):
    return sum(key.startswith(request + "{") for key in answers)


@pytest.fixture
def path(tmp_path, monkeypatch):
    """For a page that has no time to spare, as that of a large program has none."""
    monkeypatch.setattr(export, "SECONDS", 0)
    return tmp_path / "page.html"


def test_a_page_in_a_hurry_still_holds_all_the_stepping(path):
    view = explore(examples.chain(20), np.ones(16))
    view.to_html(path)
    answers = answers_in(path)
    assert count(answers, "passes.steps") == sum(-(-len(s.rewrites) // PAGE) for s in view.history)
    assert count(answers, "run.nests") == 1 and count(answers, "adjoints.walk") == 2
    assert count(answers, "adjoints.page") >= 2 and count(answers, "run.code") == 0
    assert not [key for key, answer in answers.items() if list(answer) == ["error"]]


def test_a_complete_page_leaves_nothing_out_and_is_small(path):
    explore(examples.regression, *examples.regression_inputs()).to_html(path, complete=True)
    answers = answers_in(path)
    assert count(answers, "check.report") == 1 and any('"aarch64"' in key for key in answers)
    assert path.stat().st_size < 1_000_000
