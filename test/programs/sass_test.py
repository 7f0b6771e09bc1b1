"""Checks nvcc's machine code for patterns that would slow a kernel down on a real GPU."""

import collections
import importlib.metadata
import os
import re
import subprocess
import unittest
from pathlib import Path

from harness import BIN

CUOBJDUMP = next(
    Path(file.locate())
    for file in importlib.metadata.files("nvidia-cuda-cuobjdump")
    if file.name == "cuobjdump"
)
# The pass without a compressor is the fused SGD and Adam kernel.
FUSED = {"NoCodec", "HalfCodec", "IntCodec", "RotatedSignCodec", "PlaneCodec", "SelectionCodec"}
# It takes roots in double precision, and so has its own limit on registers.
SMALL_BLOCKS = "SmallBlockCodec"
FUSED.add(SMALL_BLOCKS)
# These kernels stream whole models. The others touch messages, candidates or single elements.
READERS = {"list_candidates", "pack_levels", "square_tiles", "round_range"}
WRITERS = {"add_range", "widen_range"}


def dump(flag):
    """Yields the architecture, the name and the text of each kernel."""
    path = f"{CUOBJDUMP.parent}{os.pathsep}{os.environ['PATH']}"  # It runs nvdisasm.
    command = [CUOBJDUMP, flag, BIN / "gossip"]
    text = subprocess.check_output(command, text=True, env={**os.environ, "PATH": path})
    for image in text.split("arch = sm_")[1:]:
        for kernel in re.split(r"Function :? ?", image)[1:]:
            mangled = re.match(r"\w+", kernel)[0]
            known = [name for name in FUSED if f"{name}E" in mangled and "fused_pass" in mangled]
            known += [name for name in READERS | WRITERS if f"{len(name)}{name}" in mangled]
            yield int(re.match(r"\d+", image)[0]), known[0] if known else mangled, kernel


class SassTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.resources = {
            (arch, name): {key: int(value) for key, value in re.findall(r"([A-Z]+):(\d+)", text)}
            for arch, name, text in dump("--dump-resource-usage")
        }
        cls.instructions = {
            (arch, name): collections.Counter(re.findall(r"\b(?:LD|ST)[A-Z]*(?:\.\w+)*", text))
            for arch, name, text in dump("--dump-sass")
        }

    def each(self, table, names):
        """Yields the entry of each name for each architecture, and fails if one is missing."""
        architectures = {arch for arch, _ in table}
        self.assertTrue(architectures)
        for key in [(arch, name) for arch in architectures for name in names]:
            yield key, table[key]

    def test_no_kernel_spills_or_keeps_an_array_in_local_memory(self):
        self.assertGreater(len(self.resources), len(FUSED | READERS | WRITERS))
        for key, used in self.resources.items():
            self.assertEqual((used["STACK"], used["LOCAL"]), (0, 0), key)

    def test_the_fused_pass_needs_at_most_48_registers(self):
        for (arch, name), used in self.each(self.resources, FUSED - {SMALL_BLOCKS}):
            # Turing runs at most 1,024 threads at once, so 64 registers cost it no occupancy.
            limit = 64 if arch == 75 and name != "NoCodec" else 48
            self.assertLessEqual(used["REG"], limit, (arch, name))

    def test_the_pass_for_small_blocks_needs_at_most_64_registers(self):
        for key, used in self.each(self.resources, {SMALL_BLOCKS}):
            self.assertLessEqual(used["REG"], 64, key)

    def test_the_largest_fused_pass_fits_in_64_kib_of_shared_memory(self):
        max_dynamic = (9 * 1024 + 4096) * 4
        for key, used in self.each(self.resources, FUSED):
            self.assertLessEqual(used["SHARED"] + max_dynamic, 64 << 10, key)

    def test_models_are_loaded_and_stored_128_bits_at_a_time(self):
        for key, counts in self.each(self.instructions, FUSED | READERS | WRITERS):
            wide = {name.split(".")[0] for name in counts if ".128" in name}
            is_asynchronous = key[1] in FUSED and key[0] >= 80
            self.assertIn("LDGSTS" if is_asynchronous else "LDG", wide, key)
            if key[1] not in READERS:
                self.assertIn("STG", wide, key)
