#pragma once

#include "data/source.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace gossip::app {

/// Reads one worker's batches. If the source is costly, threads read those that are announced.
class Feeder {
 public:
  Feeder(const Source& source, int threads);
  Feeder(const Feeder&) = delete;
  Feeder& operator=(const Feeder&) = delete;
  ~Feeder();

  /// The batch must be fetched later, or its memory is kept.
  void announce(const Batch& batch);
  /// Skipped samples are left out.
  void fetch(const Batch& batch, std::vector<float>& inputs, std::vector<int>& labels);

 private:
  struct Job {
    Batch batch;
    std::vector<float> inputs;
    std::vector<char> is_sound;
    std::size_t started = 0;
    std::size_t ended = 0;
    std::exception_ptr error{};
  };
  using Lock = std::unique_lock<std::mutex>;

  bool read(const Batch& batch, std::size_t row, float* values) const;
  void read_next(Job& job, Lock& lock);
  void work();
  /// Null if it was not announced.
  std::shared_ptr<Job> finish(const Batch& batch);

  const Source& source_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Job>> jobs_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace gossip::app
