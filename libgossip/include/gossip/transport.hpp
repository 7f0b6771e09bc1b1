#pragma once

#include <gossip/buffer.hpp>
#include <gossip/communicator.hpp>

#include <future>
#include <memory>
#include <string>

namespace gossip {

/// Moves bytes between workers. Implement it to run the library on your own network layer.
///
/// Messages with the same sender, receiver and tag match in the order in which they were posted.
/// They must travel without further calls, and one that has no match yet must not hold up other
/// tags. The library adds the timeouts, the collectives and the copies to and from a GPU. It makes
/// one call at a time, but not always on the same thread.
class Transport {
 public:
  /// Some receives are never matched, so the destructor must cancel those that are still pending.
  virtual ~Transport() = default;

  [[nodiscard]] virtual int rank() const = 0;
  [[nodiscard]] virtual int size() const = 0;
  /// Returns a name for logs.
  [[nodiscard]] virtual std::string name() const = 0;

  /// These two start a transfer with another worker, and must not wait for it. `bytes` is 1 byte to
  /// 1 MiB of host memory, and a copy of the Buffer keeps it alive. The tag is from 0 to 32767.
  ///
  /// The future becomes ready once the transport has finished with the memory, and holds an
  /// exception if the transfer has failed. A send has the length of its receive, unless the workers
  /// make different calls by mistake; the two may then fail or never match.
  virtual std::future<void> send(int peer, int tag, Buffer bytes) = 0;
  virtual std::future<void> receive(int peer, int tag, Buffer bytes) = 0;
};

/// Collective. Returns a communicator for the transport's workers, whose results are bitwise
/// identical to those over MPI. An optimizer on it refuses `adpsgd`, `on_failure = "continue"`, and
/// compressors whose messages vary in length.
///
/// Throws an InputError if the transport is null or its rank is not below its size, and a PeerError
/// if the other workers do not call it in time.
Communicator from_transport(std::shared_ptr<Transport> transport,
                            double timeout_seconds = default_timeout);

/// Finishes the transfers in flight, and waits up to 30 seconds for the other workers to
/// disconnect. Without `wait` it does neither, as suits a worker that has failed. The communicator
/// then no longer uses its transport, and its calls throw a PeerError.
///
/// Destroying the last user of the communicator does the same. Throws an InputError unless the
/// communicator comes from `from_transport`.
void disconnect(Communicator& world, bool wait = true);

}  // namespace gossip
