#pragma once

#include <gossip/topology.hpp>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gossip {

/// The share of worker `from`'s value that goes along `edge`, to `edge.peer`, in `round`.
/// The sender keeps what its edges do not take.
using EdgeWeight = std::function<double(int from, const Edge& edge, std::int64_t round)>;

/// A rule that weights the edges of a topology. It is immutable, and may be shared between threads.
class Mixing {
 public:
  struct Weights {
    EdgeWeight of;
    /// The name of the rule that was applied, where that is not this rule's own.
    std::string name{};
    /// They bring any connected topology to consensus, so that need not be checked.
    bool always_mixes = false;
    /// They depend on degrees and multiplicities only, so on a circulant topology W is circulant.
    bool same_for_all = false;
    /// What a user should know of how they were made.
    std::vector<std::string> notes{};
  };

  virtual ~Mixing() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// Called once for a topology, which outlives the result. Throws InputError if it does not suit.
  [[nodiscard]] virtual Weights prepare(const Topology& topology) const = 0;
};

/// Builds a rule from a spec such as "metropolis".
std::shared_ptr<const Mixing> make_mixing(std::string_view text);

using MixingMaker = std::function<std::shared_ptr<const Mixing>(Spec& spec)>;
/// Lets specs name a rule of your own, `:lazy` included. Call it before other threads use the
/// library.
void register_mixing(Listing listing, MixingMaker maker);

std::vector<Listing> known_mixings();

}  // namespace gossip
