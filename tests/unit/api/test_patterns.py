"""Every regular expression of the CRDs can be said in words."""

import re
from pathlib import Path

import pytest

from witnessbox.api.patterns import CRITERION, DIGEST, IN_WORDS, PHASE

CRDS = Path(__file__).parents[3] / "crds"


def test_every_pattern_of_the_crds_has_words():
    text = "".join(path.read_text() for path in CRDS.glob("*.yaml"))
    assert set(re.findall(r"pattern: (\^.*)", text)) | {CRITERION, DIGEST, PHASE} == IN_WORDS.keys()


@pytest.mark.parametrize(("pattern", "words"), IN_WORDS.items())
def test_the_examples_match(pattern, words):
    for example in re.split(", | or ", words.rpartition("such as ")[2]):
        assert re.fullmatch(pattern, example)
