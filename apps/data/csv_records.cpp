#include "data/csv_records.hpp"

#include <gossip/error.hpp>
#include <gossip/text.hpp>

#include <algorithm>
#include <map>

namespace gossip::app {

std::string CsvRecords::take_cell() {
  const auto is_blank = [this](char letter) {
    return letter == ' ' || (letter == '\t' && separator_ != '\t');
  };
  while (!text_.empty() && is_blank(text_.front())) text_.remove_prefix(1);
  std::string cell;
  while (text_.starts_with('"')) {
    const std::size_t end = text_.find('"', 1);
    if (end == std::string::npos) throw InputError("a quote is never closed");
    cell += text_.substr(1, end - 1);
    text_.remove_prefix(end + 1);
    if (text_.starts_with('"')) cell += '"';
  }
  next_line_ += std::ranges::count(cell, '\n');
  const auto* const end = std::ranges::find_if(text_, [&](char letter) {
    return letter == '\n' || letter == separator_ || (separator_ == ' ' && letter == '\t');
  });
  cell.append(text_.begin(), end);
  text_.remove_prefix(end - text_.begin());
  return std::string(trim(cell));
}

bool CsvRecords::next(std::vector<std::string>& cells) {
  for (cells.clear(); cells.empty() && !text_.empty();) {
    line_ = next_line_++;
    if (text_.starts_with("# ") || text_.starts_with("#\n"))
      text_.remove_prefix(std::min(text_.find('\n'), text_.size()));
    for (bool ended = false; !ended;) {
      cells.push_back(take_cell());
      ended = text_.empty() || text_.front() == '\n';
      if (!text_.empty()) text_.remove_prefix(1);
    }
    while (!cells.empty() && cells.back().empty()) cells.pop_back();
  }
  return !cells.empty();
}

CsvShape find_shape(std::string_view text) {
  constexpr std::size_t sampled = 200;
  // Commas come late, since beside another separator they are decimal.
  for (const char separator : {';', '\t', '|', ',', ' '}) {
    std::map<std::size_t, std::size_t> counts;
    std::size_t records = 0;
    CsvRecords reader(text, separator);
    try {
      for (std::vector<std::string> cells; records < sampled && reader.next(cells); ++records)
        ++counts[cells.size()];
    } catch (const InputError&) {
      if (records == 0) continue;  // otherwise the real reading reports it, with its line
    }
    for (const auto& [width, count] : counts) {
      if (width > 1 && 2 * count > records) return {separator, width};
    }
  }
  return {};
}

}  // namespace gossip::app
