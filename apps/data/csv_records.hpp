#pragma once

#include <string>
#include <vector>

namespace gossip::app {

struct CsvRecord {
  /// The line on which it starts.
  std::size_t line = 0;
  /// Trimmed, and without the empty cells at the end.
  std::vector<std::string> cells;
  /// The number of cells, counting the empty ones at the end.
  std::size_t written = 0;
};

/// Splits text into records as RFC 4180 does, but skips empty ones and # comments.
class CsvRecords {
 public:
  /// A space as the separator stands for any run of spaces and tabs.
  CsvRecords(std::string_view text, char separator) : text_(text), separator_(separator) {}

  /// Returns false at the end. If it throws, `record.line` is the line at fault.
  bool next(CsvRecord& record);

 private:
  std::string take_cell();

  std::string_view text_;
  char separator_;
  std::size_t next_line_ = 1;
};

/// The first records, up to a limit or to one that is malformed.
std::vector<CsvRecord> first_records(std::string_view text, char separator);

struct CsvShape {
  char separator = ',';
  std::size_t width = 0;
};

/// The separator that gives most of the first records one width. That is 0 if there is none.
CsvShape find_shape(std::string_view text);

}  // namespace gossip::app
