#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gossip {

/// A file of rows of numbers, as people, NetworkX and spreadsheets write them.
///
/// Cells are separated by semicolons, white space or commas, and may be quoted. Where commas do not
/// separate, they are decimal. Comments start with # or %. A line `---` starts a new section.
class TableFile {
 public:
  struct Row {
    int line = 0;
    std::vector<std::string> cells;  // the last is never empty
    bool has_spaces = false;
  };

  struct Number {
    double value = 0;
    /// How far it may be from what was rounded to give these digits.
    double slack = 0;
  };

  using Section = std::vector<Row>;

  TableFile(std::string path, std::string_view kind);

  /// None is empty.
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  /// The comments above the first row, split into cells. numpy.savetxt writes its header as one.
  [[nodiscard]] const Section& leading_comments() const { return leading_comments_; }
  [[nodiscard]] const std::string& path() const { return path_; }

  /// A decimal, or a fraction such as 1/3.
  static std::optional<Number> parse(std::string_view cell);
  /// Throws an InputError if the cell is missing, or no number.
  [[nodiscard]] Number number(const Row& row, std::size_t column) const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail(const Row& row, std::string_view cause) const;

 private:
  std::string path_;
  std::vector<Section> sections_;
  Section leading_comments_;
};

/// A sum of written numbers that ought to be 1.
class RoundedSum {
 public:
  void add(const TableFile::Number& number) {
    total_ += number.value;
    slack_ += number.slack;
  }

  [[nodiscard]] double total() const { return total_; }
  [[nodiscard]] bool is_exactly_one() const;
  /// Whether rounding to the written digits explains the difference.
  [[nodiscard]] bool is_nearly_one() const;

 private:
  double total_ = 0;
  double slack_ = 0;
};

}  // namespace gossip
