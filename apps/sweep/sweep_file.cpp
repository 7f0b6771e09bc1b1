#include "sweep/sweep_file.hpp"

#include "settings/config_file.hpp"
#include "util/error_context.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace gossip::app {
namespace {

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, word) > 0;
}

std::optional<TomlEntry> extract(TomlTable& table, std::string_view key) {
  const auto found = std::ranges::find(table.entries, key, &TomlEntry::key);
  if (found == table.entries.end()) return std::nullopt;
  TomlEntry entry = std::move(*found);
  table.entries.erase(found);
  if (!entry.is_list) return entry;
  throw InputError(fmt::format("{}: {} must be one string", entry.place, key));
}

/// Returns the command that the `command` key names, or else infers it from the other keys.
Command find_command(std::vector<TomlTable>& tables) {
  bool is_consensus = false;
  for (TomlTable& table : tables) {
    if (const auto entry =
            is_one_of(table.name, {"", "base"}) ? extract(table, "command") : std::nullopt) {
      const std::string& name = entry->values.front();
      if (is_one_of(name, {"train", "consensus"}))
        return name == "train" ? Command::train : Command::consensus;
      with_context(entry->place, [&] { refuse_unknown("command", name, {"train", "consensus"}); });
    }
    for (const TomlEntry& entry : table.entries)
      is_consensus = is_consensus || is_one_of(entry.key, {"dimension", "rounds", "tolerance"});
  }
  return is_consensus ? Command::consensus : Command::train;
}

void check_table(const TomlTable& table, const std::vector<Setting>& known) {
  if (!is_one_of(table.name, {"", "base", "grid", "case", "slurm"})) {
    with_context(table.place,
                 [&] { refuse_unknown("table", table.name, {"base", "grid", "case", "slurm"}); });
  }
  for (const TomlEntry& entry : table.entries) {
    const auto refuse = [&](std::string_view cause) {
      throw InputError(fmt::format("{}: {} {}", entry.place, entry.key, cause));
    };
    if (table.name.empty()) refuse("is outside any table; put it under [base]");
    const bool takes_list = is_one_of(entry.key, {"plugin", "fail"});
    if (entry.values.empty() && !takes_list) refuse("has no values; give some, or drop it");
    if (table.name == "slurm" || (table.name == "case" && entry.key == "name")) continue;
    if (is_one_of(entry.key, {"resume", "requeue", "overwrite", "evaluate-only", "out"}))
      refuse("is set by the sweep itself; drop it");
    Settings scratch;
    for (const std::string& value : entry.values)
      apply({entry.key, {value}, false, entry.place}, known, scratch);
    if (table.name == "base" && entry.is_list && !takes_list)
      refuse("is a list; move it to [grid]");
  }
}

}  // namespace

SweepFile::SweepFile(const std::string& path) {
  std::vector<TomlTable> tables = read_toml(path, "sweep file");
  command_ = find_command(tables);
  base_ = defaults_of(command_);
  const std::vector<Setting> known = settings_of(command_);
  std::vector<TomlEntry> grid;
  for (TomlTable& table : tables) {
    check_table(table, known);
    if (table.name == "grid") grid.insert(grid.end(), table.entries.begin(), table.entries.end());
    if (table.name == "slurm") slurm_ = table.entries;
    if (table.name == "case") {
      const std::optional<TomlEntry> name = extract(table, "name");
      cases_.push_back({name ? name->values.front() : "", table.entries});
    }
    if (table.name != "base") continue;
    for (const TomlEntry& entry : table.entries) apply(entry, known, base_);
  }
  if (tables.size() == 1)
    throw InputError(
        fmt::format("'{}' has no tables; write a [base], and a [grid] of lists", path));
  if (cases_.empty()) cases_.emplace_back();

  double runs = 0;
  for (auto& [name, axes] : cases_) {
    std::erase_if(axes, [](const TomlEntry& axis) { return axis.values.empty(); });
    for (const TomlEntry& axis : grid) {
      if (!axis.values.empty() && std::ranges::count(axes, axis.key, &TomlEntry::key) == 0)
        axes.push_back(axis);
    }
    double points = 1;
    for (const TomlEntry& axis : axes) points *= static_cast<double>(axis.values.size());
    runs += points;
  }
  if (runs <= max_runs) return;
  throw InputError(
      fmt::format("'{}' has {:.0f} runs, and the limit is {:.0f}; shorten its lists, or split it",
                  path, runs, max_runs));
}

void SweepFile::for_each_variant(const std::function<void(Variant)>& body) const {
  const std::vector<Setting> known = settings_of(command_);
  for (const auto& [name, axes] : cases_) {
    std::size_t points = 1;
    for (const TomlEntry& axis : axes) points *= axis.values.size();
    for (std::size_t point = 0; point < points; ++point) {
      Variant variant{base_, name, {}};
      std::size_t stride = points;
      for (const TomlEntry& axis : axes) {
        stride /= axis.values.size();
        const std::string& value = axis.values[point / stride % axis.values.size()];
        find_setting(known, axis.key).set(variant.settings, value);
        variant.varied.emplace_back(axis.key, value);
      }
      body(std::move(variant));
    }
  }
}

}  // namespace gossip::app
