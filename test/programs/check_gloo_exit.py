"""Runs a script, and fails if Gloo's threads outlive it.

Such a thread aborts the process if it frees a tensor while Python exits. That happens only now
and then, whereas the thread can be seen in every run.
"""

import runpy
import sys
from contextlib import suppress
from pathlib import Path

sys.argv.pop(0)
sys.path[0] = str(Path(sys.argv[0]).parent)
# The script's variables must stay alive, as they would until Python exits.
variables = runpy.run_path(sys.argv[0], run_name="__main__")
for name in Path("/proc/self/task").glob("*/comm"):
    with suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
        assert name.read_text().strip() != "pt_gloo_runloop", "the process group is still alive"
