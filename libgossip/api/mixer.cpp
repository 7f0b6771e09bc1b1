#include "libgossip/engine/replica.hpp"

#include <gossip/mixer.hpp>

namespace gossip {

Mixer::Mixer(const Communicator& world, const std::vector<Parameter>& parameters,
             const Options& options)
    : Gossiper(Replica::make(world, parameters, options, Role::mixer)) {}

StepResult Mixer::mix() { return replica().step(); }

}  // namespace gossip
