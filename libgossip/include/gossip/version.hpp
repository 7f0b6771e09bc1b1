#pragma once

#include <string_view>

namespace gossip {

/// "MAJOR.MINOR.PATCH" of the library that is linked.
std::string_view version();

}  // namespace gossip
