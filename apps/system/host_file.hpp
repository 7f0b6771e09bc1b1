#pragma once

#include <string>
#include <vector>

namespace gossip::app {

struct Host {
  std::string name;
  int slots = 1;
};

/// Reads lines of `NAME slots=N`, `NAME:N`, or `NAME` once for each slot. # starts a comment.
std::vector<Host> read_host_file(const std::string& path);

}  // namespace gossip::app
