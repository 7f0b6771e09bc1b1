#pragma once

#include "core/fork.hpp"
#include "libgossip/comm/adapter/message_queue.hpp"
#include "libgossip/comm/cuda_exit.hpp"
#include "libgossip/comm/progress_thread.hpp"
#include "libgossip/comm/slots.hpp"

#include <mutex>

namespace gossip {

/// Runs the engine on a public Transport. It wraps a MessageQueue with a progress thread, a timeout
/// on every wait, and an orderly shutdown.
///
/// `post` and `release` never wait for a thread that is inside the Transport. Destructors call
/// them, and may hold a lock that the Transport needs, such as Python's GIL.
class TransportAdapter final : public ManagedTransport {
 public:
  TransportAdapter(std::shared_ptr<Transport> transport, double timeout);
  ~TransportAdapter() override;

  void set_hosts(std::vector<std::string> hosts);
  /// See `disconnect`.
  void close(bool wait) noexcept;

  [[nodiscard]] Placement placement() const override { return placement_; }
  [[nodiscard]] std::string name() const override { return name_; }
  [[nodiscard]] std::string host(int rank) const override { return hosts_.at(rank); }
  [[nodiscard]] bool is_on_this_host(int rank) const override {
    return hosts_[rank] == hosts_[placement_.rank];
  }

  Handle post(const Route& route, TransferBuffer buffer) override;
  bool is_done(Handle handle) override;
  std::optional<int> probe(int /*channel*/) override { return std::nullopt; }
  std::size_t wait(Handle handle, const Purpose& purpose) override;
  double end_time(Handle handle) override { return at(handle)->end_time.value_or(0); }
  void release(Handle handle) noexcept override;
  void progress() override;
  [[nodiscard]] bool progresses_in_background() const override { return true; }
  [[nodiscard]] bool needs_expected_messages() const override { return placement_.size > 1; }
  [[nodiscard]] bool prefers_receives_first() const override { return true; }
  void set_timeout(double seconds) override { timeout_ = seconds; }
  [[nodiscard]] double timeout() const override { return timeout_; }

  // No worker is ever excluded, so only a lone worker, which has no peer to lose, gets past
  // `tolerate_failures`.
  [[nodiscard]] bool is_fault_tolerant() const override { return false; }
  std::string tolerate_failures() override;
  void begin_step(std::int64_t /*step*/) override {}
  void revoke() override {}
  bool agree(bool vote) override { return vote; }
  std::vector<int> shrink() override { return {}; }

 private:
  using Operation = MessageQueue::Operation;

  std::shared_ptr<Operation> at(Handle handle);
  /// Throws if the transport has failed or has been closed, or if this is a forked child.
  void require_usable();
  [[noreturn]] void fail(const std::string& reason);

  // The caller of these holds `queue_mutex_`.

  void poll();
  /// Returns false if the peer has been silent for the timeout, and the operation is unfinished.
  bool finish(const Operation& operation, double silent_seconds = 0);
  void say_farewell();

  ProgressThread::Outcome poll_in_background() noexcept;

  OwningProcess owner_;
  std::string name_;
  Placement placement_;
  std::vector<std::string> hosts_;
  double timeout_;

  // This lock is never held during a call of the Transport.
  std::mutex mutex_;
  Slots<std::shared_ptr<Operation>> operations_{0};
  std::vector<std::shared_ptr<Operation>> unqueued_;
  std::optional<std::string> failure_;
  std::optional<Device> gpu_;
  std::optional<CudaExitHook> exit_hook_;

  // A garbage collector inside the Transport may run a destructor that calls `post`.
  std::recursive_mutex queue_mutex_;
  bool is_polling_ = false;
  std::optional<MessageQueue> queue_;
  std::unique_ptr<ProgressThread> thread_;
};

}  // namespace gossip
