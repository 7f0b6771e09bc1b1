#include "libgossip/comm/mpi/mpi_transport.hpp"

#include <gossip/launcher.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <numeric>

namespace gossip {
namespace {

std::atomic<bool> some_transport_failed = false;
std::atomic<bool> process_is_exiting = false;
std::atomic<bool> gpu_transfer_failed_at_exit = false;
constexpr int multiple_threads = 3;

// Any MPI call may advance any transfer of the process, so all transports share this.
constexpr int no_gpu = -1;
std::atomic<int> gpu_of_last_transfer = no_gpu;

// A rank that has waited for less than this reports itself as running to a stall inspector.
constexpr double brief_wait_seconds = 0.25;
// A rank that has not replied to a stall inspector after this long is reported as silent.
constexpr double answer_seconds = 2;

}  // namespace

std::optional<cuda::TransferScope> MpiTransport::scope_for_gpu_transfers() {
  const int gpu = gpu_of_last_transfer;
  if (gpu == no_gpu || CudaExitHook::have_run()) return std::nullopt;
  return std::optional<cuda::TransferScope>(std::in_place, Device::cuda(gpu));
}

void MpiTransport::back_off(double quiet_seconds) {
  constexpr double spin_seconds = 2e-3;
  if (quiet_seconds < spin_seconds) {
    std::this_thread::yield();
  } else {
    std::this_thread::sleep_for(std::chrono::microseconds(quiet_seconds < 1 ? 50 : 1000));
  }
}

void MpiTransport::leak(std::shared_ptr<void> memory) {
  static std::mutex mutex;
  static auto* const leaked = new std::vector<std::shared_ptr<void>>;
  const std::lock_guard lock(mutex);
  leaked->push_back(std::move(memory));
}

MpiTransport::MpiTransport(MPI_Comm comm, double timeout) : timeout_(timeout) {
  comm_ = duplicate(comm);
  check_mpi(MPI_Comm_rank(comm_, &placement_.rank), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(comm_, &placement_.size), "MPI_Comm_size");
  find_hosts();

  std::vector<int> all(placement_.size);
  std::iota(all.begin(), all.end(), 0);
  placement_ = Group::of(all, *this).placement;
  connect(std::move(all));
  // After a failure the process exits with MPI still running, and MPI's library is then unloaded.
  static std::once_flag registered;
  std::call_once(registered, [] { std::atexit([] { process_is_exiting = true; }); });

  // Below this level the host program may call MPI at any time, so a second thread must not.
  if (MpiTransport::thread_level() == multiple_threads && placement_.size > 1) {
    thread_ = std::make_unique<ProgressThread>([this] { return poll_in_background(); });
  }

  // MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF, while MPI still works.
  const auto on_delete = [](MPI_Comm, int, void* transport, void*) {
    static_cast<MpiTransport*>(transport)->close();
    return MPI_SUCCESS;
  };
  check_mpi(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_delete, &finalize_hook_, nullptr),
            "MPI_Comm_create_keyval");
  check_mpi(MPI_Comm_set_attr(MPI_COMM_SELF, finalize_hook_, this), "MPI_Comm_set_attr");
}

MpiTransport::~MpiTransport() {
  exit_hook_.reset();
  if (!queue_) return;  // MPI_Finalize has already closed this transport.
  MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_hook_);
  MPI_Comm_free_keyval(&finalize_hook_);
}

bool MpiTransport::was_excluded() {
  static ulfm::FreezeDetector detector;
  return detector.check();
}

bool MpiTransport::any_failed() { return some_transport_failed; }

bool MpiTransport::failed_at_exit() { return gpu_transfer_failed_at_exit; }

int MpiTransport::thread_level() const {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  constexpr std::array levels{MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, MPI_THREAD_SERIALIZED};
  return static_cast<int>(std::ranges::find(levels, level) - levels.begin());
}

std::string MpiTransport::name() const { return mpi_library(); }

MPI_Comm MpiTransport::duplicate(MPI_Comm comm) const {
  const auto copy = std::make_shared<MPI_Comm>(MPI_COMM_NULL);
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Comm_idup(comm, copy.get(), &request), "MPI_Comm_idup");
  await_setup(request, copy);
  check_mpi(MPI_Comm_set_errhandler(*copy, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  return *copy;
}

void MpiTransport::await_setup(MPI_Request& request, std::shared_ptr<void> memory) const {
  const auto scope = scope_for_gpu_transfers();
  const double start = now();
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done == 0;) {
    if (now() - start > timeout_) {
      leak(std::move(memory));
      some_transport_failed = true;
      throw PeerError(fmt::format(
          "not all ranks joined within {} s; every rank must create the communicator", timeout_));
    }
    back_off(now() - start);
  }
}

void MpiTransport::find_hosts() {
  using Name = std::array<char, MPI_MAX_PROCESSOR_NAME>;
  const auto names = std::make_shared<std::vector<Name>>(placement_.size);
  int length = 0;
  check_mpi(MPI_Get_processor_name((*names)[placement_.rank].data(), &length),
            "MPI_Get_processor_name");
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Iallgather(MPI_IN_PLACE, 0, MPI_CHAR, names->data(), MPI_MAX_PROCESSOR_NAME,
                           MPI_CHAR, comm_, &request),
            "MPI_Iallgather");
  await_setup(request, names);
  for (const Name& name : *names) hosts_.emplace_back(name.data());
}

void MpiTransport::connect(std::vector<int> members) {
  members_ = std::move(members);
  std::vector<TransferQueue::Peer> peers(placement_.size);
  for (int rank = 0; const int member : members_) peers[member] = {rank++, is_on_this_host(member)};
  inspector_ = std::make_shared<StallInspector>(comm_, peers[placement_.rank].mpi_rank,
                                                static_cast<int>(members_.size()));
  queue_ = std::make_unique<TransferQueue>(comm_, std::move(peers));
}

void MpiTransport::require_usable() {
  if (thread_ && was_excluded()) {
    record_failure(
        fmt::format("rank {} was frozen for about the failure timeout or longer, so it has left "
                    "the job; raise --failure-timeout if such pauses are normal",
                    placement_.rank));
  }
  if (failure_) throw PeerError(*failure_);
}

void MpiTransport::record_failure(const std::string& reason) {
  if (!failure_) failure_ = reason;
  some_transport_failed = true;
}

bool MpiTransport::tolerates(const std::exception& error) {
  const bool is_from_mpi = dynamic_cast<const PeerError*>(&error) != nullptr;
  if (!tolerates_failures_ || failure_ || !is_from_mpi || !ulfm::is_broken(comm_)) return false;
  interrupt();
  return true;
}

ManagedTransport::Handle MpiTransport::post(const Route& route, TransferBuffer buffer) {
  if (buffer.ready_event && buffer.ready_event->device().is_cuda() && owner_.is_this_one()) {
    gpu_of_last_transfer = buffer.ready_event->device().index;
    std::call_once(exit_hook_added_, [this] {
      exit_hook_.emplace(CudaExitHook::Stage::transports,
                         [this](int status) { finish_gpu_transfers(status); });
    });
  }
  const Handle handle = guarded([&] { return queue_->post(route, std::move(buffer)); });
  if (thread_) thread_->wake();
  return handle;
}

bool MpiTransport::is_done(Handle handle) {
  return guarded([&] {
    queue_->poll();
    return queue_->is_done(handle);
  });
}

std::optional<int> MpiTransport::probe(int channel) {
  const std::optional<MPI_Status> status = guarded([&] { return probe_mpi(comm_, channel); });
  return status ? std::optional(members_[status->MPI_SOURCE]) : std::nullopt;
}

std::size_t MpiTransport::wait(Handle handle, const Purpose& purpose) {
  return guarded([&] {
    const int peer = queue_->at(handle).route.peer;
    poll_while(purpose,
               [&] { return queue_->is_done(handle) ? std::nullopt : std::optional(peer); });
    return queue_->at(handle).transferred;
  });
}

// A user who has restricted Open MPI to the network, as with `--mca btl tcp,self`, may be timing
// it.
bool MpiTransport::allows_shared_memory() const {
  const char* const setting = std::getenv("OMPI_MCA_btl");
  const std::string_view layers = setting != nullptr ? setting : "";
  const bool is_named =
      layers.find("sm") != std::string_view::npos || layers.find("vader") != std::string_view::npos;
  return layers.empty() || is_named != layers.starts_with('^');
}

void MpiTransport::wait_until(const std::function<bool()>& condition, int peer,
                              const Purpose& purpose) {
  guarded([&] {
    poll_while(purpose, [&] { return condition() ? std::nullopt : std::optional(peer); });
  });
}

double MpiTransport::end_time(Handle handle) {
  return guarded([&] { return queue_->at(handle).end_time; });
}

void MpiTransport::release(Handle handle) noexcept {
  if (!owner_.is_this_one()) return;  // The progress thread may have held the lock at the fork.
  const std::lock_guard lock(mutex_);
  if (!failure_) queue_->release(handle);
}

void MpiTransport::progress() {
  guarded([&] { queue_->poll(); });
}

ProgressThread::Outcome MpiTransport::poll_in_background() noexcept {
  if (was_excluded()) return ProgressThread::Outcome::idle;
  // A caller that is waiting holds the lock, and polls the transfers itself.
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return ProgressThread::Outcome::waiting;
  const auto scope = scope_for_gpu_transfers();
  return poll_transfers();
}

ProgressThread::Outcome MpiTransport::poll_transfers() noexcept {
  using enum ProgressThread::Outcome;
  try {
    if (is_interrupted_) {
      ulfm::progress_heartbeats();
      return idle;
    }
    if (!process_is_exiting) inspector_->serve();
    if (failure_ || !queue_->oldest()) return idle;
    return queue_->poll() ? moved : waiting;
  } catch (const std::exception& error) {
    if (!tolerates(error)) record_failure(error.what());
    return idle;
  }
}

template <class Awaited>
void MpiTransport::poll_while(const Purpose& purpose, const Awaited& awaited) {
  double last_heard = now() - purpose.silent_seconds;
  while (const std::optional<int> next = awaited()) {
    require_usable();
    const int peer = *next;
    const std::uint64_t before = queue_->chunks_exchanged(peer);
    const bool moved = queue_->poll();
    if (queue_->chunks_exchanged(peer) != before) last_heard = now();
    const double quiet = now() - last_heard;
    inspector_->state = {
        quiet > std::min(brief_wait_seconds, timeout_) ? queue_->mpi_rank(peer) : -1,
        is_shutting_down ? 1 : 0};
    inspector_->serve();
    if (quiet > timeout_) {
      handle_timeout(peer, purpose);
      last_heard = now();
    }
    if (!moved) back_off(quiet);
  }
  inspector_->state = {};
}

void MpiTransport::handle_timeout(int peer, const Purpose& purpose) {
  const std::uint64_t before = queue_->chunks_exchanged(peer);
  const auto is_still_quiet = [&] {
    queue_->poll();
    return queue_->chunks_exchanged(peer) == before;
  };
  const StallInspector::Cause cause = inspector_->find_cause(
      is_shutting_down ? std::max(timeout_, answer_seconds) : answer_seconds, is_still_quiet);
  if (!is_still_quiet() || (is_shutting_down && cause.kind == StallInspector::Cause::Kind::running))
    return;
  throw PeerError(fmt::format("rank {} waited {} s for rank {} on host {} in {}; {}",
                              placement_.rank, timeout_, peer, hosts_[peer], to_string(purpose),
                              explain(cause, peer)));
}

std::string MpiTransport::explain(StallInspector::Cause cause, int peer) const {
  using enum StallInspector::Cause::Kind;
  if (cause.kind == deadlocked)
    return "the ranks are waiting for each other: all must make the same calls in the same order";
  const int rank = members_[cause.rank];
  const std::string subject =
      rank == peer ? fmt::format("rank {}", peer)
                   : fmt::format("the cause is rank {} on host {}, which", rank, hosts_[rank]);
  if (cause.kind == finished)
    return subject + " has finished early: all ranks must take the same number of steps";
  // Without a progress thread, a rank answers only while it waits in this library.
  const char* const finding = cause.kind == running ? "is running, but is slow or stuck elsewhere"
                              : thread_             ? "does not answer, so it is dead or frozen"
                                                    : "is dead, hung or very slow";
  return fmt::format("{} {}: look at its output, or raise the timeout", subject, finding);
}

void MpiTransport::drain(bool is_clean_exit, bool gpu_only) {
  guarded([&] {
    const ShutdownScope shutdown(*this, is_clean_exit);
    if (!is_clean_exit) timeout_ = std::min(timeout_, error_exit_timeout);
    poll_while({"the last transfers"}, [&] {
      const std::optional<Handle> oldest = queue_->oldest(gpu_only);
      return oldest ? std::optional(queue_->at(*oldest).route.peer) : std::nullopt;
    });
  });
}

void MpiTransport::finish_gpu_transfers(int exit_status) noexcept {
  const bool had_failed = some_transport_failed;
  try {
    drain(/*is_clean_exit=*/exit_status == 0 && !had_failed, /*gpu_only=*/true);
  } catch (const std::exception&) {
    // A transport that MPI_Finalize has closed throws too, but it has not failed.
    if (!had_failed && some_transport_failed) gpu_transfer_failed_at_exit = true;
  }
}

void MpiTransport::close() noexcept {
  if (!owner_.is_this_one()) return;
  thread_.reset();
  try {
    // An overlapped round is usually still in flight.
    drain(/*is_clean_exit=*/std::uncaught_exceptions() == 0, /*gpu_only=*/false);
    queue_.reset();
    MPI_Comm_free(&comm_);
    failure_ = "MPI has been finalized, so this communicator can no longer be used";
  } catch (const std::exception&) {
    some_transport_failed = true;
    leak(std::move(queue_));
    leak(std::move(inspector_));
  }
}

}  // namespace gossip
