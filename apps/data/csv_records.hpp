#pragma once

#include <string>
#include <vector>

namespace gossip::app {

/// Splits text into records as RFC 4180 does, but passes over empty ones and # comments.
class CsvRecords {
 public:
  /// A space as the separator stands for any run of spaces and tabs.
  CsvRecords(std::string_view text, char separator) : text_(text), separator_(separator) {}

  /// Cells are trimmed, and the last is never empty. Returns false at the end.
  bool next(std::vector<std::string>& cells);
  /// Where the last record began.
  [[nodiscard]] std::size_t line() const { return line_; }

 private:
  std::string take_cell();

  std::string_view text_;
  char separator_;
  std::size_t line_ = 0;
  std::size_t next_line_ = 1;
};

struct CsvShape {
  char separator = ',';
  std::size_t width = 0;
};

/// The separator that gives most of the first records one width. That is 0 if there is none.
CsvShape find_shape(std::string_view text);

}  // namespace gossip::app
