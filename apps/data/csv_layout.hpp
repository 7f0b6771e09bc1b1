#pragma once

#include "data/csv_records.hpp"

#include <optional>

namespace gossip::app {

/// Where a table's header and samples are, as far as its first records tell.
struct CsvLayout {
  char separator = ',';
  std::size_t width = 0;
  /// A name for each column, or empty if there is no header.
  std::vector<std::string> header;
  /// Records before this line are titles or the header.
  std::size_t first_sample_line = 0;
  /// Whether the first column only numbers or names the rows.
  bool has_index = false;
  /// What was ambiguous, for the user to check.
  std::vector<std::string> notes;

  /// Reads a comma as the decimal mark, unless commas separate.
  [[nodiscard]] std::optional<double> number(std::string cell) const;
};

/// A damaged first sample counts as a sample, so that reading it fails and it is not dropped as a
/// title. Its InputErrors name no file.
CsvLayout find_layout(std::string_view text);

enum class CellKind { missing, number, word };

/// Numbers include those in a notation that cannot be read, such as 1.234,5.
CellKind kind_of(const std::string& cell);

/// Returns true for the usual names of a label column.
bool names_labels(const std::string& cell);

}  // namespace gossip::app
