#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gossip {

/// A string of the form `name[:value][:key=value]`. Its reader takes the parts that it knows, and
/// `finish` refuses whatever is left, so a misspelt part is never ignored.
class Spec {
 public:
  /// `kind` says in messages what is being specified: "compressor", "topology".
  Spec(std::string_view kind, std::string_view text);

  [[nodiscard]] const std::string& name() const { return name_; }

  /// Sets the form that messages offer as the remedy.
  void set_usage(std::string_view usage) { usage_ = usage; }

  /// Whether the bare word is present.
  bool take_flag(std::string_view word);
  /// The value of `key=`; with an empty key, the next bare value.
  std::optional<std::string> take(std::string_view key = {});
  std::optional<double> take_number(std::string_view key = {});
  std::optional<std::int64_t> take_integer(std::string_view key, std::int64_t least,
                                           std::int64_t most);
  /// All that is left, colons included: a path.
  std::string take_rest();

  void finish() const;

  /// Throws an InputError that quotes the spec and its usage.
  [[noreturn]] void fail(std::string_view cause) const;

 private:
  std::string kind_;
  std::string text_;
  std::string name_;
  std::string usage_;
  std::vector<std::string> parts_;
};

}  // namespace gossip
