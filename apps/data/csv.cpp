// A table with one sample a row: numbers, and a label.
#include "blame.hpp"
#include "data/csv_records.hpp"
#include "data/label_book.hpp"
#include "data/readers.hpp"

#include <gossip/text.hpp>
#include <gossip/text_file.hpp>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace gossip::app {
namespace {

using Cells = std::vector<std::string>;

constexpr std::size_t max_bytes = std::size_t{2} << 30;

bool is_one_of(const std::string& cell, Names names) {
  return std::ranges::count(names, lower_case(cell)) > 0;
}

bool names_labels(const std::string& cell) {
  return is_one_of(cell, {"label", "labels", "class", "target"});
}

/// Rather than a number that is written in some other way, such as 1.234,5.
bool is_word(const std::string& cell) {
  return std::ranges::none_of(cell,
                              [](unsigned char letter) { return std::isdigit(letter) != 0; }) ||
         std::ranges::any_of(cell, [](unsigned char letter) { return std::isalpha(letter) != 0; });
}

class Table {
 public:
  explicit Table(std::string path)
      : path_(std::move(path)),
        text_(read_text_file(path_, "table", max_bytes)),
        shape_(find_shape(text_)) {
    if (shape_.width == 0)
      fail(
          "it has no rows of equally many cells; write one sample a row, with commas between the "
          "cells");
    for_each_record([&](const Cells& cells) {
      if (is_sample(cells)) return false;
      if (cells.size() == shape_.width) header_ = cells;
      ++leading_records_;
      return true;
    });
    has_index_ = !header_.empty() && shape_.width > 2 &&
                 is_one_of(header_[0], {"", "id", "index", "unnamed: 0"});
  }

  [[noreturn]] void fail(std::string_view cause) const {
    throw InputError(fmt::format("{}: {}", path_, cause));
  }

  /// "3 ('height')".
  [[nodiscard]] std::string describe(std::size_t column) const {
    return fmt::format("{}{}", column + 1,
                       header_.empty() ? "" : fmt::format(" ('{:.40}')", header_[column]));
  }

  /// `wanted` is a name, a number from 1, or "auto".
  [[nodiscard]] std::size_t label_column(const std::string& wanted) const {
    if (const auto named = std::ranges::find(header_, wanted); named != header_.end())
      return named - header_.begin();
    if (wanted == "auto") return guess_label_column();
    const std::int64_t number = parse_integer(wanted).value_or(0);
    if (number >= 1 && std::cmp_less_equal(number, shape_.width)) return number - 1;
    fail(fmt::format(
        "it has no column '{}'; give --label-column a name of its header, or a number from 1 to {}",
        wanted, shape_.width));
  }

  Samples read(std::size_t label_column, LabelBook& book) {
    const std::size_t first = has_index_ && label_column != 0 ? 1 : 0;
    std::vector<float> values;
    std::vector<int> labels;
    for_each_sample([&](const Cells& cells) {
      labels.push_back(book.number_of(cells[label_column]));
      for (std::size_t column = first; column < cells.size(); ++column) {
        if (column != label_column) values.push_back(feature(cells[column], column));
      }
    });
    if (labels.empty()) fail("it has no row of numbers");
    return {values.size() / labels.size(), std::move(values), std::move(labels)};
  }

  void require_columns_of(const Table& train) const {
    const bool both_named = !header_.empty() && !train.header_.empty();
    if (shape_.width == train.shape_.width && has_index_ == train.has_index_ &&
        (!both_named || header_ == train.header_))
      return;
    fail(fmt::format("its {} columns are not the {} of '{}'; give both the same, in one order",
                     shape_.width, train.shape_.width, train.path_));
  }

  [[nodiscard]] bool has_index() const { return has_index_; }

 private:
  template <class Body>
  void for_each_record(const Body& body) const {
    CsvRecords records(text_, shape_.separator);
    blame([&] { return fmt::format("{}, line {}", path_, records.line()); },
          [&] {
            for (Cells cells; records.next(cells) && body(cells);) continue;
          });
  }

  template <class Body>
  void for_each_sample(const Body& body) const {
    std::size_t seen = 0;
    for_each_record([&](const Cells& cells) {
      if (seen++ < leading_records_) return true;
      if (cells.size() != shape_.width) {
        throw InputError(
            fmt::format("it has {} cells where the other rows have {}; complete or drop it",
                        cells.size(), shape_.width));
      }
      body(cells);
      return true;
    });
  }

  [[nodiscard]] std::optional<double> number(std::string cell) const {
    if (shape_.separator != ',') std::ranges::replace(cell, ',', '.');
    return parse_number(cell);
  }

  /// Rather than a title or a header. pandas names columns 0, 1, 2, ...
  [[nodiscard]] bool is_sample(const Cells& cells) const {
    std::size_t numbers = 0;
    std::size_t counting = 0;
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::optional<double> value = number(cells[i]);
      numbers += value ? 1 : 0;
      counting += cells[i] == std::to_string(i - (cells[0].empty() ? 1 : 0)) ? 1 : 0;
    }
    const bool counts_columns = leading_records_ == 0 && counting == numbers && counting >= 4;
    return 2 * numbers >= shape_.width && !counts_columns &&
           std::ranges::none_of(cells, names_labels);
  }

  float feature(const std::string& cell, std::size_t column) {
    const std::optional<double> value = number(cell);
    if (!value || std::abs(*value) > std::numeric_limits<float>::max()) {
      throw InputError(
          fmt::format("column {} holds '{:.40}', which is no finite number; mend it, or give the "
                      "labels' column with --label-column",
                      describe(column), cell));
    }
    const std::size_t mark = cell.find_first_of(".,");
    if (mark != std::string::npos &&
        std::exchange(decimal_mark_, cell[mark]) == (cell[mark] == '.' ? ',' : '.')) {
      throw InputError(
          fmt::format("'{}' has another decimal mark than the numbers before it; use one, and none "
                      "for thousands",
                      cell));
    }
    return static_cast<float>(*value);
  }

  [[nodiscard]] std::size_t guess_label_column() const {
    if (const auto named = std::ranges::find_if(header_, names_labels); named != header_.end())
      return named - header_.begin();
    const std::size_t first = has_index_ ? 1 : 0;
    const std::size_t last = shape_.width - 1;
    std::vector<std::size_t> texts(shape_.width);
    std::array<std::set<double>, 2>
        ends;  // their different values, of which an infinite one stands for any fraction
    std::size_t rows = 0;
    for_each_sample([&](const Cells& cells) {
      ++rows;
      for (std::size_t column = first; column <= last; ++column) {
        const std::optional<double> value = number(cells[column]);
        if (!value) {
          texts[column] += is_word(cells[column]) ? 1 : 0;
        } else if (column == first || column == last) {
          ends[column == last ? 1 : 0].insert(*value == std::floor(*value) ? *value : HUGE_VAL);
        }
      }
    });
    if (const auto most = std::ranges::max_element(texts); 2 * *most > rows)
      return most - texts.begin();
    const auto could_label = [](const std::set<double>& values) {
      return values.size() > 1 && !values.contains(HUGE_VAL);
    };
    if (!could_label(ends[0])) return last;
    if (!could_label(ends[1])) return first;
    constexpr std::size_t few = 20;
    if (ends[1].size() <= std::max(few, ends[0].size())) return last;
    fail(fmt::format("the labels could be column {} or {}; say which with --label-column",
                     describe(first), describe(last)));
  }

  std::string path_;
  std::string text_;
  CsvShape shape_;
  Cells header_;
  std::size_t leading_records_ = 0;
  bool has_index_ = false;
  char decimal_mark_ = 0;
};

}  // namespace

Dataset load_csv(const std::string& train, const std::string& test,
                 const std::string& label_column) {
  Table table(train);
  const std::size_t column = table.label_column(label_column);
  LabelBook book;
  Samples train_samples = table.read(column, book);
  blame(fmt::format("{}, column {}", train, table.describe(column)),
        [&] { book.close(train_samples.labels); });
  Samples test_samples;
  if (!test.empty()) {
    Table other(test);
    other.require_columns_of(table);
    test_samples = other.read(column, book);
  }
  Dataset data = Dataset::of_columns(std::move(train_samples), std::move(test_samples));
  data.class_names = book.names();
  data.notes.push_back(fmt::format(
      "the labels are column {}, with {} classes{}", table.describe(column), data.classes(),
      table.has_index() && column != 0 ? ", and column 1 is left out as an index" : ""));
  return data;
}

}  // namespace gossip::app
