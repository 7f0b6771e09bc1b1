#include "records/written_metrics.hpp"

#include <cmath>

namespace gossip::app {
namespace {

/// Removes the last line from a text that ends with a line break, and returns it.
std::string_view take_last_line(std::string_view& text) {
  text.remove_suffix(1);
  const std::string_view line = text.substr(text.rfind('\n') + 1);
  text.remove_suffix(line.size());
  return line;
}

}  // namespace

// Only the last epoch's records matter, so the text is read from its end.
WrittenMetrics read_written_metrics(std::string_view text, std::int64_t evaluated_step) {
  text = text.substr(0, text.rfind('\n') + 1);
  WrittenMetrics written{.valid_bytes = text.size()};
  while (!text.empty()) {
    const Json record = Json::parse(take_last_line(text), nullptr, /*allow_exceptions=*/false);
    if (!record.is_object()) continue;
    const std::int64_t step = record.at("step");
    if (record.at("type") != "train") {
      if (step > evaluated_step) written.valid_bytes = text.size();
      continue;
    }
    const auto epoch = static_cast<std::int64_t>(std::ceil(record.at("epoch").get<double>())) - 1;
    if (written.step == 0) {
      written.step = step;
      written.epoch = epoch;
      written.totals.bits_sent = record.at("bits_sent");
      written.totals.seconds = record.at("seconds");
    }
    if (epoch != written.epoch) break;
    if (!record.at("loss").is_number()) continue;
    const double samples = record.at("samples");
    written.totals.last_epoch += {samples, samples * record.at("loss").get<double>()};
  }
  return written;
}

}  // namespace gossip::app
