#pragma once

#include "core/cuda/entry.hpp"
#include "core/fork.hpp"
#include "libgossip/comm/cuda_exit.hpp"
#include "libgossip/comm/mpi/stall_inspector.hpp"
#include "libgossip/comm/mpi/transfer_queue.hpp"
#include "libgossip/comm/mpi/ulfm.hpp"
#include "libgossip/comm/progress_thread.hpp"

#include <gossip/error.hpp>

#include <atomic>
#include <mutex>
#include <optional>

namespace gossip {

/// The transport over MPI. It wraps a TransferQueue with a lock, a progress thread, a timeout on
/// every wait, and an orderly shutdown. mpi_failures.cpp has the calls that continue after a
/// failure.
class MpiTransport final : public ManagedTransport {
 public:
  /// A rank that exits because of an error waits this many seconds for the others.
  static constexpr double error_exit_timeout = 5;
  static constexpr const char* forked_child_message =
      "a forked child cannot use its parent's MPI; communicate in the parent only";

  /// Collective. The transport works on a duplicate of `comm`.
  MpiTransport(MPI_Comm comm, double timeout);
  ~MpiTransport() override;

  [[nodiscard]] Placement placement() const override { return placement_; }
  [[nodiscard]] std::string name() const override;
  [[nodiscard]] std::string host(int rank) const override { return hosts_.at(rank); }
  [[nodiscard]] bool is_on_this_host(int rank) const override {
    return hosts_[rank] == hosts_[placement_.rank];
  }

  Handle post(const Route& route, TransferBuffer buffer) override;
  bool is_done(Handle handle) override;
  std::optional<int> probe(int channel) override;
  std::size_t wait(Handle handle, const Purpose& purpose) override;
  double end_time(Handle handle) override;
  void release(Handle handle) noexcept override;
  void progress() override;
  [[nodiscard]] bool progresses_in_background() const override { return thread_ != nullptr; }
  [[nodiscard]] int thread_level() const override;
  [[nodiscard]] bool takes_device_memory(bool forced) const override;
  [[nodiscard]] bool allows_shared_memory() const override;
  void wait_until(const std::function<bool()>& condition, int peer,
                  const Purpose& purpose) override;
  void set_timeout(double seconds) override { timeout_ = seconds; }
  [[nodiscard]] double timeout() const override { return timeout_; }

  [[nodiscard]] bool is_fault_tolerant() const override { return ulfm::is_on(); }
  std::string tolerate_failures() override;
  void begin_step(std::int64_t step) override;
  void revoke() override;
  bool agree(bool vote) override;
  std::vector<int> shrink() override;

  /// Stops the progress thread, for a process that exits without MPI_Finalize.
  void stop_polling() { thread_.reset(); }
  /// True if the library has started MPI and ends it, and this transport has all its ranks.
  bool owns_mpi = false;

  /// Returns true if this process has been frozen for so long that it is no longer part of the job.
  static bool was_excluded();
  /// Returns true if any transport of this process has failed. MPI_Finalize might then hang.
  static bool any_failed();
  /// Returns true if a GPU's last transfers could not be finished after the process began to exit.
  static bool failed_at_exit();

 private:
  /// Runs `action` under the lock. If it throws, the transport is unusable afterwards, unless it
  /// can turn the error into a WorkerFailure. Only the calls that recover run `while_interrupted`.
  template <class Action>
  auto guarded(const Action& action, bool while_interrupted = false) {
    if (!owner_.is_this_one()) throw Error(forked_child_message);
    const std::lock_guard lock(mutex_);
    require_usable();
    if (is_interrupted_ && !while_interrupted) throw WorkerFailure();
    const auto scope = scope_for_gpu_transfers();
    try {
      return action();
    } catch (const std::exception& error) {
      if (!while_interrupted && tolerates(error)) throw WorkerFailure();
      record_failure(error.what());
      throw;
    }
  }
  void require_usable();
  void record_failure(const std::string& reason);
  /// Returns true, and interrupts all ranks, if the error comes from a failure that they survive.
  bool tolerates(const std::exception& error);
  void interrupt();
  /// Throws the PeerError of a recovery that has timed out. MPI may still use `memory`.
  [[noreturn]] void give_up(const char* activity, std::shared_ptr<void> memory);

  /// Every thread holds this while it polls MPI.
  static std::optional<cuda::TransferScope> scope_for_gpu_transfers();
  /// Spins at first for low latency, and then sleeps to leave the core to a slower rank.
  static void back_off(double quiet_seconds);
  /// Keeps memory allocated until the process ends, because MPI may still write to it.
  static void leak(std::shared_ptr<void> memory);

  [[nodiscard]] MPI_Comm duplicate(MPI_Comm comm) const;
  void await_setup(MPI_Request& request, std::shared_ptr<void> memory) const;
  void find_hosts();
  /// Makes the queue and the inspector. `members` has the transport rank of each rank in `comm_`.
  void connect(std::vector<int> members);
  ProgressThread::Outcome poll_in_background() noexcept;
  /// Polls once, for a caller that holds the lock. It records an error instead of throwing it.
  ProgressThread::Outcome poll_transfers() noexcept;
  /// Polls for as long as `awaited()` returns a peer.
  template <class Awaited>
  void poll_while(const Purpose& purpose, const Awaited& awaited);
  /// Throws a PeerError that names the cause of a timeout. It returns instead if the peer makes
  /// progress meanwhile, or is still running while this rank shuts down.
  void handle_timeout(int peer, const Purpose& purpose);
  [[nodiscard]] std::string explain(StallInspector::Cause cause, int peer) const;
  /// Waits for the transfers in flight. After an error the peers may never answer, so unless the
  /// exit is clean it waits for `error_exit_timeout` at most.
  void drain(bool is_clean_exit, bool gpu_only);
  /// Finishes the transfers that involve a GPU, so that nothing calls CUDA after its shutdown.
  void finish_gpu_transfers(int exit_status) noexcept;
  void close() noexcept;

  OwningProcess owner_;
  MPI_Comm comm_ = MPI_COMM_NULL;
  int finalize_hook_ = MPI_KEYVAL_INVALID;
  double timeout_;
  Placement placement_;
  std::vector<std::string> hosts_;
  std::vector<int> members_;

  std::mutex mutex_;
  std::unique_ptr<TransferQueue> queue_;
  std::shared_ptr<StallInspector> inspector_;
  std::optional<std::string> failure_;
  bool tolerates_failures_ = false;
  std::atomic<bool> is_interrupted_ = false;  // It stays true from a revoke until the shrink.
  std::unique_ptr<ProgressThread> thread_;
  std::once_flag exit_hook_added_;
  std::optional<CudaExitHook> exit_hook_;
};

}  // namespace gossip
