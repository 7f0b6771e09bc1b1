"""Tests the installed package after moving it, with the examples as standalone projects."""

import shlex

import package
from harness import BIN, ROOT, full_only
from ulfm import LAUNCH, ON_OPEN_MPI_5, needs_ulfm


class PackageTest(package.ExamplesTest):
    examples = ROOT / "examples"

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

    def test_pkg_config(self):
        self.with_pkg_config(self.prefix)

    def test_the_cuda_trainer_on_the_emulator(self):
        self.assertIn("the weight is", self.call(BIN / "adamw-emulated", ranks=2).stdout)

    @full_only
    @needs_ulfm
    def test_the_fault_tolerant_example(self):
        program = self.example("fault-tolerant") / "fault_tolerant"
        output = self.call(*LAUNCH, "-n", 2, "--", program, env=ON_OPEN_MPI_5)
        self.assertIn("5.5 on 2 workers", output.stdout)

    @full_only
    def test_a_shared_library(self):
        flags = (
            "-DBUILD_SHARED_LIBS=ON",
            "-DGOSSIP_BUILD_APPS=OFF",
            "-DGOSSIP_CUDA=OFF",
            "-DGOSSIP_WERROR=ON",
        )
        prefix = package.install_and_move(self.build(ROOT, *flags), self.scratch)
        self.assertEqual(len(list(prefix.glob("lib*/libgossip.so.*"))), 2)
        self.call(self.example("minimal", prefix=prefix) / "minimal", ranks=2)
        self.with_pkg_config(prefix)
