#pragma once

#include "training/meter.hpp"
#include "training/recorder.hpp"

namespace gossip::app {

/// `--sgp-log`: one rank's CSV file, as the plotting scripts of `gossip_sgd.py` read it.
class SgpLog {
 public:
  /// Goes on from what `save` gave, unless that is empty.
  SgpLog(const Settings& settings, const Communicator& world, const std::string& saved);

  void add_step(const Work& work, const Position& before, bool ends_epoch);
  void add_validation(const Score& own, const Position& at);
  std::string save();

 private:
  [[nodiscard]] std::string times() const;

  const Settings& settings_;
  std::optional<OutputFile> file_;
  std::array<Meter, 3> times_;   // of the batch, the network and the data
  std::array<Meter, 3> scores_;  // loss, top-1 and top-5, in this epoch
};

}  // namespace gossip::app
