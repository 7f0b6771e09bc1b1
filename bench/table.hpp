#pragma once

#include "bench/timing.hpp"

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace gossip::bench {

/// A benchmark's results: aligned text or JSON lines as they come, or JSON at the end.
class Table {
 public:
  enum class Style { text, json, json_lines, silent };
  using Value = std::variant<std::string, bool, std::uint64_t, double>;
  using Row = std::vector<std::pair<std::string, Value>>;

  explicit Table(Style style) : style_(style) {}

  /// What the next rows have in common. In JSON each repeats it.
  void begin_section(Row common);
  /// The timing goes between the two.
  void add(Row names, const Timing& timing, const Row& figures);
  void finish() const;

 private:
  Style style_;
  Row common_;
  bool has_heading_ = false;
  std::vector<Row> rows_;
};

}  // namespace gossip::bench
