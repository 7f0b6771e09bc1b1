#include "report/run_settings.hpp"

#include "settings/config_file.hpp"
#include "sweep/identity.hpp"
#include "sweep/plan.hpp"
#include "training/check_settings.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

namespace gossip::app {
namespace {

Command command_of(const Json& settings) {
  return settings.contains("rounds") ? Command::consensus : Command::train;
}

/// Returns every entry as text. A key within a table is named TABLE.KEY.
Json entries_of(const std::filesystem::path& path) {
  Json entries = Json::object();
  for (const TomlTable& table : read_toml(path, "configuration file")) {
    const std::string prefix = table.name.empty() ? "" : to_key(table.name) + '.';
    for (const TomlEntry& entry : table.entries)
      entries[prefix + entry.key] = fmt::to_string(fmt::join(entry.values, ", "));
  }
  return entries;
}

/// Our programs write every setting, including these, which describe no experiment.
bool is_written_by_gossip(const Json& entries) {
  return entries.contains("out") && entries.contains("overwrite") && entries.contains("timeout") &&
         entries.contains("stragglers");
}

Json describe_config(const std::filesystem::path& path, Command command) {
  Settings settings = defaults_of(command);
  read_config(path, command, settings);
  try {
    return RunIdentifier(command).describe(settings, check_settings(settings, command));
  } catch (const InputError&) {
    // The run's plugin is not loaded, or its graph file no longer exists.
    return RunIdentifier(command).describe(settings, std::nullopt);
  }
}

}  // namespace

const Json& default_settings(const Json& settings) {
  const auto describe = [](Command command) {
    return RunIdentifier(command).describe(defaults_of(command), std::nullopt);
  };
  static const Json of_train = describe(Command::train);
  static const Json of_consensus = describe(Command::consensus);
  return command_of(settings) == Command::train ? of_train : of_consensus;
}

void read_settings(RunResults& run) {
  if (const Json record = read_json(run.folder / record_file); record.contains("settings")) {
    run.case_name = record.value("case", "");
    run.settings = complete_description(record["settings"], default_settings(record["settings"]));
    return;
  }
  const std::filesystem::path config = run.folder / "config.toml";
  run.settings = entries_of(config);
  run.is_foreign = !is_written_by_gossip(run.settings);
  if (!run.is_foreign) {
    run.settings = describe_config(config, command_of(run.settings));
    return;
  }
  run.case_name = run.settings.value("case", "");
  run.settings.erase("case");
  if (const std::optional<double> workers = run.number("workers"))
    run.settings.emplace("workers", fmt::to_string(*workers));
}

}  // namespace gossip::app
