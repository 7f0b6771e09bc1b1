#pragma once

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gossip::app {

/// Where the two programs read their command lines differently.
struct Syntax {
  std::map<char, std::string> short_flags{};
  /// Whether yes, y, t and 1 mean true. Otherwise the program compares with "True".
  bool has_boolean_synonyms = false;
};

/// A command line as Python's argparse has it. Its reader takes the flags that it knows, and
/// `finish` refuses the rest.
class OldFlags {
 public:
  OldFlags(const std::vector<std::string>& words, Syntax syntax);

  /// Whether the flag was given and has not been taken yet.
  [[nodiscard]] bool has(const std::string& name) const { return values_.contains(name); }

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
  void require_false(const std::string& name);
  void ignore(std::initializer_list<const char*> names);

  /// Records a difference from the old program that the user should know of.
  void note(std::string text) { notes_.push_back(std::move(text)); }

  /// Returns comment lines with the notes, and with the flags that were given and have no effect.
  [[nodiscard]] std::string finish() const;
  /// All that have been asked for.
  [[nodiscard]] const std::vector<std::string>& known() const { return known_; }

  [[noreturn]] static void refuse(const std::string& name, std::string_view cause);

 private:
  std::optional<std::vector<std::string>> take(const std::string& name);

  Syntax syntax_;
  std::map<std::string, std::vector<std::string>> values_;
  std::vector<std::string> known_;
  std::vector<std::string> ignored_;
  std::vector<std::string> notes_;
};

/// Keys of `gossip train`, with their values.
struct Translation {
  template <class Value>
  void set(const std::string& key, const Value& value) {
    values[key] = fmt::to_string(value);
  }

  std::map<std::string, std::string> values;
  /// The old program made a new folder for every run, so an earlier run must not stop this one.
  bool avoids_earlier_runs = false;
};

Translation translate_sgp(OldFlags& flags);
Translation translate_choco(OldFlags& flags);

}  // namespace gossip::app
