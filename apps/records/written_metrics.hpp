#pragma once

#include "records/metrics_logger.hpp"

namespace gossip::app {

/// What a worker that takes over metrics.jsonl must know of the records in it.
struct WrittenMetrics {
  /// The length of the text without a torn last line, and without a repeated evaluation.
  std::size_t valid_bytes = 0;
  /// The step and the epoch of the last step record, and the totals up to it.
  std::int64_t step = 0;
  std::int64_t epoch = 0;
  Totals totals{};
};

/// An evaluation after `evaluated_step` is not valid, because the workers will repeat it.
WrittenMetrics read_written_metrics(std::string_view text, std::int64_t evaluated_step);

}  // namespace gossip::app
