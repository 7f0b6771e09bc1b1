#include "libgossip/comm/progress_thread.hpp"

#include <algorithm>
#include <chrono>
#include <utility>

namespace gossip {
namespace {

constexpr std::chrono::microseconds min_interval{100};
constexpr std::chrono::microseconds max_interval{1000};
constexpr std::chrono::milliseconds idle_interval{100};

}  // namespace

ProgressThread::ProgressThread(std::function<Outcome()> poll)
    : poll_(std::move(poll)), thread_([this] { run(); }) {}

ProgressThread::~ProgressThread() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  signal_.notify_one();
  thread_.join();
}

void ProgressThread::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  if (asleep_) signal_.notify_one();
}

void ProgressThread::run() {
  std::chrono::microseconds interval = min_interval;
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    // While steps follow each other closely, a short sleep is cheaper than a wake-up per step.
    const bool woken_recently = std::exchange(woken_, false);
    lock.unlock();
    const Outcome outcome = poll_();
    lock.lock();

    if (outcome == Outcome::moved) {
      interval = min_interval;
    } else if (outcome == Outcome::idle && !woken_recently) {
      asleep_ = true;
      signal_.wait_for(lock, idle_interval, [this] { return woken_ || stopping_; });
      asleep_ = false;
      interval = min_interval;
    } else {
      signal_.wait_for(lock, interval, [this] { return stopping_; });
      interval = std::min(2 * interval, max_interval);
    }
  }
}

}  // namespace gossip
