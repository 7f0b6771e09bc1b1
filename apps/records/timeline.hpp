#pragma once

#include <gossip/communicator.hpp>
#include <gossip/util/output_file.hpp>

#include <array>
#include <optional>

namespace gossip::app {

/// Records each rank's computation and transfers for `--timeline`, in the Chrome trace format that
/// Perfetto opens.
class Timeline {
 public:
  /// Collective. An empty path disables the timeline.
  Timeline(Communicator world, const std::string& path);
  Timeline(const Timeline&) = delete;
  Timeline& operator=(const Timeline&) = delete;
  ~Timeline();

  void add(const Activity& activity);
  /// Collective. Gathers all events, and writes the file on rank 0.
  void write();

 private:
  struct Event {
    std::array<char, 16> name{};  // An empty name marks padding.
    double start = 0;
    double end = 0;
    std::int64_t peer = -1;
    std::uint64_t bytes = 0;
  };

  void write_rank(int rank, std::span<Event> events);

  Communicator world_;
  std::string path_;
  std::size_t capacity_ = 0;
  double origin_ = 0;
  std::vector<Event> events_;
  std::optional<OutputFile> file_;  // Only rank 0 has one.
};

}  // namespace gossip::app
