#pragma once

#include "settings/setting_table.hpp"
#include "util/json.hpp"

namespace gossip::app {

/// Decides whether two sets of settings describe the same run, so that a sweep never repeats one.
class RunIdentifier {
 public:
  explicit RunIdentifier(Command command) : command_(command), table_(settings_of(command)) {}

  /// Returns the settings that affect the results, as text by key. The text is empty for a setting
  /// that the algorithm ignores.
  [[nodiscard]] Json describe(const Settings& settings,
                              const std::optional<ResolvedOptions>& resolved) const;

  /// Returns a value that is equal for equivalent runs. It includes the checksums of their input
  /// files. It omits defaults, so that a later version with more settings still recognises an old
  /// run.
  std::map<std::string, std::string> identify(const Settings& settings,
                                              const ResolvedOptions& resolved);

 private:
  /// Returns the checksum of the file that `text` names, or an empty string if it names none.
  std::string checksum_of(std::string text);

  Command command_;
  std::vector<Setting> table_;
  Json defaults_ = describe(defaults_of(command_), std::nullopt);
  std::map<std::string, std::string> checksums_;
};

/// Returns true if the run of this description ignores the setting, as all-reduce does a topology.
bool is_ignored(const Json& description, const std::string& key);

/// Adds the settings that a description by an earlier release lacks. Each gets its text in
/// `defaults`, unless the run's algorithm ignores it.
Json complete_description(const Json& recorded, Json defaults);

}  // namespace gossip::app
