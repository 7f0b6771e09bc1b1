#pragma once

#include <gossip/mixing.hpp>
#include <gossip/topology.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace gossip {

struct Share {
  int peer = 0;
  double weight = 0;
};

/// One worker's column and row of a round's mixing matrix W, in order of peer.
struct Neighbourhood {
  double keep = 1;
  std::vector<Share> out;
  std::vector<Share> in;

  /// What the worker holds after the round if all held 1 before it.
  [[nodiscard]] double row_sum() const;
  [[nodiscard]] bool row_sums_to_one() const;
};

/// A topology with its weights: the matrix W of every round, where `W[to][from]` is the share of
/// one worker's value that the other gets. Every column sums to 1.
class Schedule {
 public:
  /// Throws an InputError if the weights would never bring the workers to consensus.
  Schedule(std::shared_ptr<const Topology> topology, std::shared_ptr<const Mixing> mixing);

  [[nodiscard]] const Topology& topology() const { return *topology_; }
  /// The rule that gave the weights; for "auto", the one that it chose.
  [[nodiscard]] const std::string& mixing_name() const { return weights_.name; }

  /// Overwrites `result`, and reuses its storage.
  void neighbourhood(int worker, std::int64_t round, Neighbourhood& result) const;
  [[nodiscard]] Neighbourhood neighbourhood(int worker, std::int64_t round) const;

  /// The dense matrix of a round, as `[to][from]`.
  [[nodiscard]] std::vector<std::vector<double>> matrix(std::int64_t round) const;

  /// How many rounds stand for all: the period, or a sample where there is none.
  [[nodiscard]] std::int64_t representative_rounds() const;
  /// How many workers do: 1 if every W is circulant, and else all.
  [[nodiscard]] int representative_workers() const;

  /// The topology's and the weights'.
  [[nodiscard]] std::vector<std::string> notes() const;

 private:
  void require_gap() const;

  std::shared_ptr<const Topology> topology_;
  std::shared_ptr<const Mixing> mixing_;
  Mixing::Weights weights_;
};

}  // namespace gossip
