#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>

namespace gossip {

/// Polls a transport while its owner computes, because a non-blocking MPI send does not progress by
/// itself. It may share a core with its owner, so it sleeps between polls. When idle it polls only
/// a few times per second, which is enough to show other ranks that this one is alive.
class ProgressThread {
 public:
  enum class Outcome { idle, waiting, moved };

  /// `poll` must not throw.
  explicit ProgressThread(std::function<Outcome()> poll);
  ~ProgressThread();

  /// Signals that a transfer was posted. This is cheap unless the thread is idle.
  void wake();

 private:
  void run();

  std::function<Outcome()> poll_;
  std::mutex mutex_;
  std::condition_variable signal_;
  bool woken_ = false;
  bool asleep_ = false;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace gossip
