"""The installed package, moved, and the examples as projects outside the checkout."""

import os
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

from harness import BIN, FULL, HAS_TORCH, QUADRATIC, ROOT, ProgramTest, git_url_of_checkout

CMAKE = ("cmake", "-G", "Ninja")
full_only = unittest.skipUnless(FULL, "it takes minutes; scripts/test --full runs it")


def install_and_move(build, scratch):
    first = scratch / "first place"
    subprocess.run(
        ["cmake", "--install", build, "--prefix", first], check=True, capture_output=True
    )
    return first.rename(scratch / "moved")


class PackageTest(ProgramTest):
    @classmethod
    def setUpClass(cls):
        scratch = tempfile.TemporaryDirectory(prefix="gossip-package-")
        cls.addClassCleanup(scratch.cleanup)
        cls.prefix = install_and_move(BIN.parent, Path(scratch.name))

    def build(self, source, *flags):
        folder = self.new_path()
        self.call(*CMAKE, "-S", source, "-B", folder, *flags)
        jobs = len(os.sched_getaffinity(0))
        self.finish(self.start("cmake", "--build", folder, "--parallel", jobs), timeout=2400)
        return folder

    def example(self, name, *flags, prefix=None):
        source = shutil.copytree(ROOT / "examples" / name, self.new_path())
        return self.build(source, f"-Dgossip_ROOT={prefix or self.prefix}", *flags)

    def with_pkg_config(self, prefix):
        (file,) = prefix.glob("lib*/pkgconfig/gossip.pc")
        env = {"PKG_CONFIG_PATH": str(file.parent)}
        flags = shlex.split(self.call("pkg-config", "--cflags", "--libs", "gossip", env=env).stdout)
        source, program = ROOT / "examples/minimal/minimal.cpp", self.new_path()
        self.call(
            "c++", "-std=c++20", source, *flags, f"-Wl,-rpath,{file.parents[1]}", "-o", program
        )
        self.assertIn("bits", self.call(program, ranks=2).stdout)

    def test_the_package_does_not_name_the_checkout(self):
        for path in self.prefix.glob("lib*/**/*"):
            if path.suffix in (".cmake", ".pc"):
                self.assertNotIn(str(ROOT), path.read_text(), path)

    def test_minimal(self):
        self.assertIn("bits", self.call(self.example("minimal") / "minimal", ranks=2).stdout)

    def test_pkg_config(self):
        self.with_pkg_config(self.prefix)

    def test_plugin_in_the_installed_program(self):
        plugin = self.example("plugin") / "plugin.so"
        run = self.train(
            *QUADRATIC,
            "--steps",
            5,
            "--plugin",
            plugin,
            "--compressor",
            "peaks",
            program=self.prefix / "bin/gossip",
            ranks=2,
        )
        self.assertIn("peaks", run.summary["compressor"])

    def test_the_cuda_trainer_on_the_emulator(self):
        self.assertIn("the weight is", self.call(BIN / "adamw-emulated", ranks=2).stdout)

    @full_only
    def test_the_other_examples(self):
        for name, program, words in (
            ("eigen", "regression", "relative error"),
            ("mpi-host", "two_teams", "from its target"),
            ("resumable", "resumable", "after 0 restarts"),
        ):
            self.assertIn(words, self.call(self.example(name) / program, ranks=2).stdout)

    @full_only
    @unittest.skipUnless(HAS_TORCH, "there is no LibTorch")
    def test_libtorch(self):
        folder = self.example("libtorch", f"-DTorch_ROOT={ROOT / '.torch'}")
        self.assertIn("accuracy", self.call(folder / "classifier", ranks=2).stdout)
        flags = (
            "--data",
            "synthetic:3x32x32",
            "--model",
            "resnet20",
            "--steps",
            1,
            "--batch-size",
            2,
        )
        self.assertEqual(self.train(*flags, program=self.prefix / "bin/gossip").summary["steps"], 1)

    @full_only
    @unittest.skipUnless((BIN / "test_cuda").exists(), "there is no CUDA toolkit")
    def test_cuda_builds_and_says_that_there_is_no_gpu(self):
        output = self.call(self.example("cuda") / "adamw", status=2, env={})
        self.assertIn("cuda", output.stderr.lower())

    @full_only
    def test_a_shared_library(self):
        flags = (
            "-DBUILD_SHARED_LIBS=ON",
            "-DGOSSIP_BUILD_APPS=OFF",
            "-DGOSSIP_CUDA=OFF",
            "-DGOSSIP_WERROR=ON",
        )
        prefix = install_and_move(self.build(ROOT, *flags), self.scratch)
        self.assertEqual(len(list(prefix.glob("lib*/libgossip.so.*"))), 2)
        self.call(self.example("minimal", prefix=prefix) / "minimal", ranks=2)
        self.with_pkg_config(prefix)

    @full_only
    def test_fetch_content_builds_the_library_alone_and_leaves_the_flags(self):
        url = git_url_of_checkout(self.new_path())
        folder = self.example(
            "fetch-content", f"-DGOSSIP_URL={url}", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        )
        self.assertIn("the mean is 0.5", self.call(folder / "average", ranks=2).stdout)
        commands = (folder / "compile_commands.json").read_text()
        self.assertNotIn("/apps/", commands)
        (own,) = (
            line for line in commands.splitlines() if '"command"' in line and "average" in line
        )
        self.assertEqual([word for word in own.split() if word[:2] in ("-W", "-f", "-O", "-D")], [])
