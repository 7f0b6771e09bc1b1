"""Builds the Python package, installs it into new environments, and starts it with torchrun."""

import os
import re
import subprocess
import tempfile

from harness import BIN, ROOT

SUITES = ROOT / "test/python"
FRAMEWORKS_PYTHON = ROOT / ".frameworks/bin/python"
# The build is quick without CUDA, and the main build's flags let it reuse objects from ccache.
WERROR = "GOSSIP_WERROR:BOOL=ON" in (BIN.parent / "CMakeCache.txt").read_text()
BUILD_FLAGS = {"CMAKE_ARGS": f"-DGOSSIP_CUDA=OFF -DGOSSIP_WERROR={WERROR}"}


def pip(python, *words, prefix=()):
    command = [*prefix, python, "-m", "pip", "--quiet", "--disable-pip-version-check", *words]
    # ccache compares relative paths, so this folder must be as deep as the main build's.
    with tempfile.TemporaryDirectory(prefix="build-wheel-", dir=ROOT) as build:
        folders = {"SKBUILD_BUILD_DIR": build, "CCACHE_BASEDIR": build}
        env = {"CXX": "c++", **os.environ, **BUILD_FLAGS, **folders}
        subprocess.run(command, check=True, env=env)


def make_environment(python, folder, *flags):
    subprocess.run([python, "-m", "venv", *flags, folder], check=True)
    return folder / "bin/python"


def torchrun(python, ranks, *flags):
    launcher = (python, "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1")
    return (*launcher, f"--nproc-per-node={ranks}", *flags)


def count_suites_run(output):
    return len(re.findall(r"Ran [1-9]\d* tests?", output.stderr))
