#pragma once

#include "libgossip/backend/backend.hpp"

#include <gossip/communicator.hpp>

namespace gossip {

/// Collective. Replaces a flat model in the back end's memory with its sum over all ranks, which is
/// bitwise identical on all of them. Its bits count as control traffic. After a WorkerFailure, a
/// transfer may still write to `model`. `large_chunks` is that of the `BackendRequest`.
void sum_over_ranks(Communicator& world, Backend& backend, const Buffer& model, bool large_chunks);

/// Returns the working memory that `sum_over_ranks` takes from the back end.
std::size_t scratch_bytes_of_sum(std::size_t elements, int ranks);

}  // namespace gossip
