#include "libgossip/comm/adapter/transport_adapter.hpp"

#include "core/cuda/entry.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <numeric>

namespace gossip {

TransportAdapter::TransportAdapter(std::shared_ptr<Transport> transport, double timeout)
    : name_(transport->name()),
      placement_{transport->rank(), transport->size()},
      hosts_(placement_.size, "unknown"),
      timeout_(timeout),
      queue_(std::move(transport)) {
  if (placement_.size > 1)
    thread_ = std::make_unique<ProgressThread>([this] { return poll_in_background(); });
}

TransportAdapter::~TransportAdapter() {
  exit_hook_.reset();
  close(/*wait=*/std::uncaught_exceptions() == 0);
}

void TransportAdapter::set_hosts(std::vector<std::string> hosts) {
  hosts_ = std::move(hosts);
  std::vector<int> all(placement_.size);
  std::iota(all.begin(), all.end(), 0);
  placement_ = Group::of(std::move(all), *this).placement;
}

std::string TransportAdapter::tolerate_failures() {
  if (placement_.size == 1) return "";
  throw InputError(
      fmt::format("on_failure 'continue' needs the fault tolerance of Open MPI 5, which {} lacks; "
                  "use 'stop', and resume from a checkpoint when the launcher restarts the job",
                  name_),
      Error::Scope::all_workers);
}

std::shared_ptr<TransportAdapter::Operation> TransportAdapter::at(Handle handle) {
  const std::lock_guard lock(mutex_);
  return operations_[handle];
}

void TransportAdapter::require_usable() {
  if (!owner_.is_this_one())
    throw Error("a forked child cannot use its parent's transport; communicate in the parent only");
  const std::lock_guard lock(mutex_);
  if (failure_) throw PeerError(*failure_);
}

void TransportAdapter::fail(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (!failure_) failure_ = reason;
  throw PeerError(reason);
}

ManagedTransport::Handle TransportAdapter::post(const Route& route, TransferBuffer buffer) {
  require_usable();
  const Device device = buffer.ready_event ? buffer.ready_event->device() : Device::cpu();
  const auto operation = std::make_shared<Operation>(Operation{route, std::move(buffer)});
  Handle handle = 0;
  {
    const std::lock_guard lock(mutex_);
    handle = operations_.add(unqueued_.emplace_back(operation));
    if (device.is_cuda()) gpu_ = device;
    if (gpu_ && !exit_hook_)
      exit_hook_.emplace(CudaExitHook::Stage::transports,
                         [this](int status) { close(status == 0); });
  }
  const std::unique_lock lock(queue_mutex_, std::try_to_lock);
  if (lock) poll();
  if (thread_ && (!lock || device.is_cuda())) thread_->wake();
  return handle;
}

void TransportAdapter::poll() {
  if (!queue_ || std::exchange(is_polling_, true)) return;
  std::optional<cuda::TransferScope> scope;
  {
    const std::lock_guard lock(mutex_);
    for (auto& operation : std::exchange(unqueued_, {})) queue_->add(std::move(operation));
    if (gpu_ && queue_->involves_gpu()) scope.emplace(*gpu_);
  }
  queue_->poll();
  is_polling_ = false;
}

ProgressThread::Outcome TransportAdapter::poll_in_background() noexcept {
  const std::unique_lock lock(queue_mutex_, std::try_to_lock);
  if (!lock) return ProgressThread::Outcome::waiting;
  poll();
  // The Transport moves host memory by itself.
  return queue_ && queue_->involves_gpu() ? ProgressThread::Outcome::waiting
                                          : ProgressThread::Outcome::idle;
}

void TransportAdapter::progress() {
  require_usable();
  const std::lock_guard lock(queue_mutex_);
  poll();
}

bool TransportAdapter::is_done(Handle handle) {
  progress();
  const std::lock_guard lock(queue_mutex_);
  return at(handle)->end_time.has_value();
}

bool TransportAdapter::finish(const Operation& operation, double silent_seconds) {
  const int peer = operation.route.peer;
  double last_heard = now() - silent_seconds;
  for (;;) {
    const std::uint64_t before = queue_->transfers_with(peer);
    poll();
    if (operation.end_time) return true;
    if (queue_->transfers_with(peer) != before) last_heard = now();
    if (now() - last_heard > timeout_) return false;
    queue_->await(operation);
  }
}

std::size_t TransportAdapter::wait(Handle handle, const Purpose& purpose) {
  require_usable();
  const std::shared_ptr<Operation> operation = at(handle);
  const std::lock_guard lock(queue_mutex_);
  const int peer = operation->route.peer;
  if (!operation->end_time && !finish(*operation, purpose.silent_seconds)) {
    fail(fmt::format("rank {} waited {} s for rank {} on host {} in {}; {}", placement_.rank,
                     timeout_, peer, hosts_[peer], to_string(purpose),
                     queue_->has_left(peer)
                         ? "it has finished early: all ranks must take the same number of steps"
                         : "it is frozen, very slow, or waiting in another call: look at its "
                           "output, or raise the timeout"));
  }
  if (!operation->error.empty()) {
    fail(fmt::format("rank {} lost rank {} on host {} in {}: {}", placement_.rank, peer,
                     hosts_[peer], to_string(purpose), operation->error));
  }
  return operation->size;
}

void TransportAdapter::release(Handle handle) noexcept {
  if (!owner_.is_this_one()) return;  // The progress thread may have held the lock at the fork.
  const std::shared_ptr<Operation> destroyed_without_lock = at(handle);
  const std::lock_guard lock(mutex_);
  operations_.remove(handle);
}

// A connection that is closed early could discard data that a slower peer still needs.
void TransportAdapter::say_farewell() {
  const auto drain = [this] {
    poll();
    while (const std::shared_ptr<Operation> operation = queue_->oldest()) {
      if (!finish(*operation)) return false;
    }
    return true;
  };
  const auto for_each_peer = [this](const auto& action) {
    for (int peer = 0; peer < placement_.size; ++peer) {
      if (peer != placement_.rank) action(peer);
    }
  };
  // A peer may have sent short messages that nothing reads, and it cannot drain without these.
  for_each_peer([this](int peer) { queue_->listen_to(peer); });
  if (!drain()) return;
  // The network needs no longer to deliver its buffers, however busy the peer is.
  constexpr double linger_seconds = 30;
  timeout_ = std::min(timeout_, linger_seconds);
  for_each_peer([this](int peer) {
    for (const Direction direction : {Direction::send, Direction::receive}) {
      queue_->add(std::make_shared<Operation>(
          Operation{{direction, peer, MessageQueue::farewell_channel}, {}}));
    }
  });
  drain();
}

void TransportAdapter::close(bool wait) noexcept {
  if (!owner_.is_this_one()) return;
  bool had_failed = false;
  {
    const std::lock_guard lock(mutex_);
    had_failed = failure_.has_value();
    if (!had_failed) failure_ = "the communicator has been disconnected";
  }
  thread_.reset();
  const std::lock_guard lock(queue_mutex_);
  if (queue_ && wait && !had_failed) say_farewell();
  queue_.reset();
}

}  // namespace gossip
