#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace gossip {

/// The number of peers in each epoch, for a trainer to pass to `set_peers`.
class PeerSchedule {
 public:
  struct Change {
    std::int64_t epoch;
    int peers;
  };

  /// Reads "auto", "2", or "EPOCH:PEERS,..." with an entry for epoch 0.
  explicit PeerSchedule(std::string_view text);

  /// None where the topology's own default applies.
  [[nodiscard]] std::optional<int> at(std::int64_t epoch) const;
  /// In order of epoch.
  [[nodiscard]] const std::vector<Change>& changes() const { return changes_; }

 private:
  std::vector<Change> changes_;
};

}  // namespace gossip
