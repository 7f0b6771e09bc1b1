#pragma once

namespace gossip::test {

/// Runs the test cases that the arguments select, and returns the exit status. A case that is
/// marked to be skipped, or that ends without an assertion, is printed and fails the suite. Under
/// a launcher it is only printed, since it may be meant for other ranks or another number of them.
int run_suite(int argc, char** argv);

}  // namespace gossip::test
