// Destroying an asynchronous optimizer is collective. Python destroys objects at moments that the
// ranks do not share, such as after an exception on one of them, so that is put off until the exit.
#pragma once

#include <gossip/gossiper.hpp>

namespace gossip::python {

/// Numbers the optimizers in the order of their construction, which is the same on all ranks.
std::uint64_t next_serial();

/// Keeps the optimizer until the process exits or MPI is finalized. If the exit status is not 0,
/// it is then destroyed without communicating.
void destroy_at_exit(std::uint64_t serial, std::shared_ptr<Gossiper> gossiper);

}  // namespace gossip::python
