import sys

import pytest
from helpers import CHECKOUT, run


@pytest.mark.parametrize("script", sorted(CHECKOUT.glob("tests/release/*/script.py")), ids=str)
def test_a_script_written_for_an_earlier_release_still_passes(script):
    run(sys.executable, script, cwd=script.parent)
