#include "sweep/plan.hpp"

#include "data/catalogue.hpp"
#include "data/folder.hpp"
#include "settings/config_file.hpp"
#include "sweep/identity.hpp"
#include "sweep/run_status.hpp"
#include "training/check_settings.hpp"

#include <gossip/error.hpp>
#include <gossip/plugin.hpp>
#include <gossip/util/checksum.hpp>
#include <gossip/util/output_file.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;
using Identity = std::map<std::string, std::string>;

constexpr int record_format = 1;

/// Returns a folder name that is safe in a shell and on any file system.
std::string name_of(const Variant& variant) {
  constexpr std::size_t longest = 150;
  std::vector<std::string> parts;
  const auto add = [&](const std::string& key, std::string value) {
    std::ranges::replace_if(
        value,
        [](unsigned char letter) {
          return std::isalnum(letter) == 0 && letter != '.' && letter != '-';
        },
        '_');
    parts.push_back(fmt::format("{}={}", key, value));
  };
  if (!variant.case_name.empty()) add("case", variant.case_name);
  for (const auto& [key, value] : variant.varied) add(key, value);
  const std::string name = parts.empty() ? "run" : fmt::to_string(fmt::join(parts, ","));
  return name.size() <= longest ? name
                                : name.substr(0, longest) + "~" + Checksum().add(name).text();
}

ResolvedOptions check_variant(Settings& settings, Command command, const std::string& launcher) {
  settings.workers = settings.workers.value_or(default_workers(command));
  for (const std::string& plugin : settings.plugins) load_plugin(plugin);
  ResolvedOptions resolved = check_settings(settings, command);
  if (launcher != "simulate" && settings.link != "none")
    throw InputError("link models the simulator's network; drop it, or use --launcher simulate");
  // Under Slurm the data may exist only on the compute nodes.
  if (command == Command::train && launcher != "slurm" && !is_synthetic(settings.data))
    locate_data(settings.data, settings.data_dir);
  return resolved;
}

std::string describe_change(Identity was, Identity is) {
  std::vector<std::string> changes;
  for (const auto& [key, text] : was) is.try_emplace(key, "its default");
  for (const auto& [key, text] : is) {
    const std::string& before = was.try_emplace(key, "its default").first->second;
    if (before == text) continue;
    changes.push_back(key.starts_with("the file")
                          ? key + " has changed"
                          : fmt::format("{} was {} and is {}", key, before, text));
  }
  return fmt::to_string(fmt::join(changes, ", "));
}

/// Matches each run with the existing folder that has the same identity, whatever its name.
void match_with_folder(SweepPlan& plan) {
  std::map<Identity, fs::path> started;
  std::map<std::string, Identity> by_name;
  for (const fs::path& parent : {plan.folder / superseded_folder, plan.folder}) {
    if (!is_present(parent / "")) continue;
    for (const FolderEntry& entry : list_folder(parent)) {
      const Json record = read_json(entry.path / record_file);
      if (record.value("format", 0) > record_format) {
        throw InputError(fmt::format(
            "'{}' was made by a newer version of gossip; use that version, or another --out",
            entry.path.string()));
      }
      if (!record.contains("identity")) continue;
      started[record["identity"]] = entry.path;
      if (parent == plan.folder) by_name[entry.path.filename()] = record["identity"];
    }
  }
  std::set<std::string> taken;
  for (PlannedRun& run : plan.runs) {
    if (const auto found = started.find(run.identity); found != started.end())
      run.found = found->second;
    if (run.found.parent_path() == plan.folder) taken.insert(run.name = run.found.filename());
  }
  for (PlannedRun& run : plan.runs) {
    if (run.found.parent_path() == plan.folder) continue;
    const std::string stem = run.name;
    const auto holds_other_run = [&] {
      return !by_name.contains(run.name) && is_present(plan.folder / run.name / "config.toml");
    };
    for (int number = 2; holds_other_run() || !taken.insert(run.name).second; ++number)
      run.name = fmt::format("{}~{}", stem, number);
    if (by_name.contains(run.name))
      plan.outdated.emplace_back(plan.folder / run.name,
                                 describe_change(by_name[run.name], run.identity));
  }
}

void move(const fs::path& from, const fs::path& to) {
  std::error_code cause;
  fs::rename(from, to, cause);
  if (cause)
    throw InputError(
        fmt::format("cannot move '{}' to '{}': {}", from.string(), to.string(), cause.message()));
}

}  // namespace

SweepPlan plan_sweep(const SweepFile& file, const fs::path& folder, const std::string& launcher) {
  SweepPlan plan{file.command(), folder};
  RunIdentifier identifier(plan.command);
  std::map<Identity, std::size_t> places;
  file.for_each_variant([&](Variant variant) {
    PlannedRun run{name_of(variant), std::move(variant)};
    try {
      run.resolved = check_variant(run.variant.settings, plan.command, launcher);
      run.identity = identifier.identify(run.variant.settings, run.resolved);
    } catch (const InputError& error) {
      plan.skipped.emplace_back(run.name, error.what());
      return;
    }
    const auto [place, is_new] = places.try_emplace(run.identity, plan.runs.size());
    if (!is_new) return plan.runs[place->second].duplicates.push_back(run.name);
    const Json description = identifier.describe(run.variant.settings, run.resolved);
    std::erase_if(run.variant.varied,
                  [&](const auto& pair) { return is_ignored(description, pair.first); });
    run.name = name_of(run.variant);
    plan.runs.push_back(std::move(run));
  });
  match_with_folder(plan);
  return plan;
}

void create_run_folders(const SweepPlan& plan) {
  SlurmQueue queue;
  for (const auto& [path, change] : plan.outdated) {
    if (!read_known_run_status(path, queue).is_active()) continue;
    throw InputError(
        fmt::format("'{}' is still queued or running, and {}; stop it first, or give another --out",
                    path.string(), change));
  }
  for (const auto& [path, change] : plan.outdated) {
    make_folder(plan.folder / superseded_folder);
    const std::string identity = to_text(read_json(path / record_file)["identity"], -1);
    move(path, plan.folder / superseded_folder /
                   (path.filename().string() + "~" + Checksum().add(identity).text()));
  }
  const RunIdentifier identifier(plan.command);
  for (const PlannedRun& run : plan.runs) {
    const fs::path folder = plan.folder / run.name;
    if (!run.found.empty() && run.found != folder) move(run.found, folder);
    if (read_known_run_status(folder, queue).is_finished()) continue;
    make_folder(folder);
    Settings settings = portable(run.variant.settings);
    settings.out = folder;
    settings.keep_at_end = settings.keep_at_end.value_or(1);
    for (std::string* path : {&settings.trace_parameters, &settings.timeline, &settings.sgp_log}) {
      if (!path->empty()) *path = folder / fs::path(*path).filename();
    }
    replace_file(folder / request_file, to_config(settings, plan.command));
    const Json record{{"format", record_format},
                      {"case", run.variant.case_name},
                      {"settings", identifier.describe(run.variant.settings, run.resolved)},
                      {"identity", run.identity}};
    replace_file(folder / record_file, to_text(record, 2));
  }
}

}  // namespace gossip::app
