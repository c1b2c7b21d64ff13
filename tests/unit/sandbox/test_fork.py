import subprocess
import sys

import pytest

PROGRAM = """
import os, sys
from witnessbox.sandbox.linux import fork
fork._CLOSE_RANGE, kept = map(int, sys.argv[1:])
for number in (3, 4, 5, 900):
    os.dup2(1, number)
fork.close_other_descriptors(kept)
print(*(each for each in range(1000) if os.path.exists(f"/proc/self/fd/{each}")))
"""


@pytest.mark.parametrize("call", [436, -1], ids=["close_range", "a kernel without it"])
@pytest.mark.parametrize("kept", [3, 4, 900])
def test_only_the_standard_streams_and_one_descriptor_stay_open(call, kept):
    command = [sys.executable, "-c", PROGRAM, str(call), str(kept)]

    assert subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True) == f"0 1 2 {kept}\n"
