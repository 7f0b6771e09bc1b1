#pragma once

#include <gossip/error.hpp>

#include <fstream>
#include <string>

namespace gossip::bench {

/// Returns a figure of /proc/self/FILE, such as "VmHWM" of "status", in bytes.
inline double process_bytes(const std::string& file, const std::string& key) {
  const std::string path = "/proc/self/" + file;
  std::ifstream figures(path);
  for (std::string word; figures >> word;) {
    if (double kibibytes = 0; word == key + ':' && figures >> kibibytes) return 1024 * kibibytes;
  }
  throw InputError(path + " has no " + key + "; run on Linux 5.3 or later");
}

/// Returns this process's share of the memory that it shares with others.
inline double share_of_shared_memory() { return process_bytes("smaps_rollup", "Pss_Shmem"); }

}  // namespace gossip::bench
