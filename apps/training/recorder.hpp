#pragma once

#include "training/evaluation.hpp"
#include "training/lr_schedule.hpp"
#include "training/progress.hpp"
#include "training/run_folder.hpp"

#include <functional>
#include <optional>

namespace gossip::app {

/// What one worker did over some steps.
struct Work {
  Score score{};
  double data_seconds = 0;
  double forward_seconds = 0;
  double backward_seconds = 0;
  double optimizer_seconds = 0;  // without the waiting
  double waiting_seconds = 0;
  std::uint64_t bits_sent = 0;

  Work& operator+=(const Work& other);
};

/// A run so far, over all workers.
struct Totals {
  std::uint64_t bits_sent = 0;
  double seconds = 0;  // in training, on the slowest worker
  Score last_epoch;
};

/// Writes metrics.jsonl and the lines for the user. All workers make the same calls, and rank 0
/// writes. Step records are gathered in the background and written at the next, so that logging
/// does not make gossiping workers wait for each other; asynchronous ones leave them until a flush.
class Recorder {
 public:
  /// Collective.
  Recorder(Communicator world, RunFolder& folder, const Task& task, const Position& start,
           bool asynchronous);

  void add(const Work& step, const Position& after);
  /// Covers the steps added since the last one.
  void record_steps(const Position& after, double lr, double seconds);
  void record_evaluation(const Position& after, const Evaluation& evaluation);
  void flush();

  void print(const std::string& line);
  /// Collective. All that is not yet in a record; it is whole on rank 0 only.
  Json save();
  /// Before any step, and perhaps on another number of workers.
  void restore(const Json& saved, const Position& at);

  /// On rank 0, as of the last record written.
  [[nodiscard]] const Totals& totals() const { return totals_; }

 private:
  struct Report {
    Work work;
    double seconds = 0;
  };

  struct Pending {
    Position after;
    double lr;
    std::function<std::vector<Report>()> reports;
  };

  void write_steps(const Pending& pending, const std::vector<Report>& reports);
  [[nodiscard]] Json start_record(const char* type, const Position& after,
                                  const Score& score) const;

  Communicator world_;
  RunFolder& folder_;
  bool classifies_;
  bool is_text_;
  bool predicts_bytes_;
  bool asynchronous_;
  std::optional<Progress> progress_;  // on rank 0
  Work unrecorded_;
  std::int64_t recorded_steps_ = 0;
  std::vector<Pending> pending_;
  Totals totals_;
  std::int64_t epoch_of_totals_ = 0;
};

}  // namespace gossip::app
