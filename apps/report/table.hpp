#pragma once

#include "report/methods.hpp"

namespace gossip::app {

/// Cells of plain text. The first row is the header.
struct Table {
  std::vector<std::vector<std::string>> rows;
  /// So many columns hold names; the others hold figures.
  std::size_t name_columns = 0;
  std::vector<std::string> notes;
};

/// A row for each method, with the mean and deviation over its seeds.
Table tabulate(const Comparison& comparison, std::optional<double> target_accuracy);

std::string to_terminal(const Table& table);
std::string to_markdown(const Table& table);
std::string to_latex(const Table& table);

}  // namespace gossip::app
