#pragma once

#include "libgossip/comm/communicator_state.hpp"

#include <vector>

namespace gossip {

/// A barrier that tells the workers whether all of them have requested it before a step. Only those
/// that request it wait.
///
/// It is a dissemination barrier: in hop h every worker sends one byte to the rank 2^h ahead. A
/// worker without a request sends "absent" in all hops at once, and the others forward that flag.
class OptionalBarrier {
 public:
  /// Collective. A worker that does not wait reads its messages `lag` steps after they were sent.
  OptionalBarrier(const Communicator& world, int lag);
  OptionalBarrier(const OptionalBarrier&) = delete;
  OptionalBarrier& operator=(const OptionalBarrier&) = delete;
  ~OptionalBarrier();

  /// Every worker calls this once before each step. Returns true if all have requested the barrier.
  /// A `required` request spreads to the other workers, so that the barrier succeeds some steps
  /// later. Returns nothing if a failure has interrupted the barrier; the step then recovers.
  std::optional<bool> arrive(bool requested, bool required);

  /// Tells the others that this worker takes no more steps, so that they do not wait for it.
  void leave();
  /// Collective. Call it once all workers have left. They may then step again.
  void reopen();

 private:
  using Token = std::uint8_t;
  static constexpr Token absent_flag = 1;
  static constexpr Token required_flag = 2;
  static constexpr Token leaving_flag = 4;

  struct Hop {
    int to = 0;
    int from = 0;
    std::int64_t received = 0;
    bool has_left = false;
  };

  /// Starts from the first step, with the workers that the communicator has now.
  void reset();
  bool exchange_tokens(bool requested);
  void send(const Hop& hop, Token token);
  /// Reads messages until `count` have been read in that hop, and returns the last.
  Token receive(Hop& hop, std::int64_t count);

  Communicator world_;
  Channel channel_;
  int lag_;
  std::vector<Hop> hops_;
  // There is one buffer per token value, because a send may outlive the call.
  std::vector<Buffer> tokens_;
  Buffer incoming_;
  std::int64_t calls_ = 0;
  bool required_ = false;
  bool has_left_ = false;
  std::shared_ptr<std::function<void()>> on_resume_ =
      std::make_shared<std::function<void()>>([this] { reset(); });
};

}  // namespace gossip
