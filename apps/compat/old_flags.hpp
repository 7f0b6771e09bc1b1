#pragma once

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gossip::app {

/// A command line as Python's argparse has it. Its reader takes the flags that it knows, and
/// `finish` refuses the rest.
class OldFlags {
 public:
  explicit OldFlags(const std::vector<std::string>& words);

  std::optional<std::string> text(const std::string& name);
  std::optional<double> number(const std::string& name);
  /// Between spaces or commas.
  std::optional<std::vector<double>> numbers(const std::string& name);
  bool boolean(const std::string& name, bool usual);

  /// What `choices` has for the flag's value.
  std::string choice(const std::string& name, const std::string& usual,
                     const std::map<std::string, std::string>& choices);
  /// Refuses any value but that one.
  void require(const std::string& name, const std::string& only);
  void ignore(std::initializer_list<const char*> names);

  /// Returns the flags that were given, and have no effect.
  [[nodiscard]] std::vector<std::string> finish() const;
  /// All that have been asked for.
  [[nodiscard]] const std::vector<std::string>& known() const { return known_; }

  [[noreturn]] static void refuse(const std::string& name, std::string_view cause);

 private:
  std::optional<std::vector<std::string>> take(const std::string& name);

  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> known_;
  std::vector<std::string> ignored_;
};

/// Keys of `gossip train`, with their values.
struct Translation {
  template <class Value>
  void set(const std::string& key, const Value& value) {
    values[key] = fmt::to_string(value);
  }

  std::map<std::string, std::string> values;
};

Translation translate_sgp(OldFlags& flags);
Translation translate_choco(OldFlags& flags);

}  // namespace gossip::app
