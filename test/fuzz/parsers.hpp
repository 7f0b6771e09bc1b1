#pragma once

#include <string_view>

namespace gossip::test {

/// The first byte picks a parser, which gets the rest as a file. Returns whether it was accepted.
/// Anything but an InputError is a finding.
bool try_parser(std::string_view input);

}  // namespace gossip::test
