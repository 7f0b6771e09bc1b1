#pragma once

#include <map>
#include <string>
#include <vector>

namespace gossip::app {

/// Returns true for what R, pandas, databases and spreadsheets write in place of a missing value.
bool marks_missing_value(std::string_view cell);

/// Turns labels as files spell them into classes from 0: in numerical order if all are numbers, and
/// else in that of the alphabet. 1, +1 and 1.0 are one label. Its InputErrors name no file.
class LabelBook {
 public:
  static constexpr std::size_t max_classes = 1 << 16;

  /// Before `close` the number is provisional. After it, a new label is refused.
  int number_of(std::string_view label);
  /// Once the training samples are read: corrects their numbers.
  void close(std::vector<int>& numbers);

  [[nodiscard]] const std::vector<std::string>& names() const { return names_; }

 private:
  void add(const std::string& name);

  std::map<std::string, int, std::less<>> numbers_;
  std::vector<std::string> names_;
  std::map<std::string, std::string> spellings_;  // by their folded form
  bool closed_ = false;
};

}  // namespace gossip::app
