#include "data/label_book.hpp"

#include "data/folder.hpp"

#include <gossip/error.hpp>
#include <gossip/text.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <utility>

namespace gossip::app {

int LabelBook::number_of(std::string_view label) {
  if (label.empty()) throw InputError("the label is missing; give one, or drop the sample");
  const std::optional<double> number = parse_number(label);
  if (number && *number != std::floor(*number)) {
    throw InputError(
        fmt::format("the label {:.40} is no whole number; labels name classes", label));
  }
  const std::string name = number ? fmt::format("{:.0f}", *number + 0.0) : std::string(label);
  if (const auto known = numbers_.find(name); known != numbers_.end()) return known->second;
  if (closed_) {
    throw InputError(fmt::format(
        "the label '{:.40}' is not among the training labels ({}{}); spell them alike", name,
        fmt::join(std::span(names_).first(std::min<std::size_t>(5, names_.size())), ", "),
        names_.size() > 5 ? ", ..." : ""));
  }
  if (names_.size() == max_classes) {
    throw InputError(
        fmt::format("there are over {} different labels; are these the labels?", max_classes));
  }
  // Single letters may well be classes in both cases.
  const std::string folded =
      name.size() > 1 ? lower_case(name.substr(0, name.find_last_not_of('.') + 1)) : name;
  if (const auto [first, is_new] = spellings_.try_emplace(folded, name); !is_new) {
    throw InputError(
        fmt::format("the labels '{:.40}' and '{:.40}' look like one class; spell them alike",
                    first->second, name));
  }
  names_.push_back(name);
  return numbers_[name] = static_cast<int>(names_.size()) - 1;
}

void LabelBook::close(std::vector<int>& numbers) {
  if (names_.size() < 2) {
    throw InputError(names_.empty() ? "it has no samples"
                                    : "all its samples have one label; there must be two classes");
  }
  const bool numerical = std::ranges::all_of(
      names_, [](const std::string& name) { return parse_number(name).has_value(); });
  std::ranges::sort(names_, [numerical](const std::string& a, const std::string& b) {
    return numerical ? parse_number(a) < parse_number(b) : a < b;
  });
  std::vector<int> corrected(names_.size());
  for (int i = 0; i < std::ssize(names_); ++i) corrected[std::exchange(numbers_[names_[i]], i)] = i;
  for (int& number : numbers) number = corrected[number];
  closed_ = true;
}

}  // namespace gossip::app
