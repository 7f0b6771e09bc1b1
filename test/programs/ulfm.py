"""Runs jobs on conda-forge's Open MPI 5, which scripts/build-ulfm has installed."""

import unittest
from pathlib import Path

from harness import ROOT

ULFM_BIN = ROOT / "build-ulfm/bin"
GOSSIP_ULFM = ULFM_BIN / "gossip"
OVER_TCP = {"OMPI_MCA_btl": "tcp,self", "OMPI_MCA_btl_tcp_if_include": "lo"}
# Open MPI 5 has the ABI of 4.1, so the main build's programs need not be built again for it.
ON_OPEN_MPI_5 = {**OVER_TCP, "LD_LIBRARY_PATH": str(ROOT / ".openmpi5/lib")}
LAUNCH = (GOSSIP_ULFM, "launch", "--on-failure", "continue", "--max-restarts", 0)

needs_ulfm = unittest.skipUnless(GOSSIP_ULFM.exists(), "there is no build-ulfm/")


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False
