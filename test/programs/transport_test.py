"""The transport's C++ suite on real ranks. Under TSan it covers the progress thread."""

import collections
import re

from harness import BIN, ProgramTest


class TransportTest(ProgramTest):
    def test_every_case_passes_on_one_to_four_ranks(self):
        sizes = (1, 2, 3, 4)
        skips = collections.Counter()
        for ranks in sizes:
            output = self.call(BIN / "test_mpi", "--no-colors", ranks=ranks)
            self.assertEqual(output.stdout.count("Status: SUCCESS"), ranks)
            skips.update(re.findall(r"skipped: (.*)", output.stdout))
        # A case may be meant for some ranks or sizes only, but it must run somewhere.
        self.assertEqual([case for case, count in skips.items() if count == sum(sizes)], [])
