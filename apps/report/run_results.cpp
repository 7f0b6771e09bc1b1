#include "report/run_results.hpp"

#include "data/folder.hpp"
#include "records/run_folder.hpp"
#include "report/run_settings.hpp"
#include "sweep/identity.hpp"
#include "sweep/plan.hpp"
#include "sweep/run_status.hpp"

#include <gossip/catalogue.hpp>
#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <numeric>
#include <set>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

bool is_run(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / record_file, ignored) ||
         (fs::exists(folder / "config.toml", ignored) &&
          fs::exists(folder / "metrics.jsonl", ignored));
}

std::vector<fs::path> runs_under(const fs::path& root) {
  std::vector<fs::path> runs;
  std::vector<fs::path> level{root};
  for (int depth = 0; depth <= 4; ++depth) {
    for (const fs::path& folder : std::exchange(level, {})) {
      if (is_run(folder)) {
        runs.push_back(folder);
        continue;
      }
      for (const FolderEntry& entry : list_folder(folder)) {
        if (entry.is_folder && entry.name != superseded_folder) level.push_back(entry.path);
      }
    }
  }
  return runs;
}

std::optional<double> number_in(const Json& object, const std::string& key) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number() ? std::optional(found->get<double>())
                                                     : std::nullopt;
}

/// Returns the mean of a record's list with one number per worker, or null if any is missing.
Json mean_over_workers(const Json& record, const char* key) {
  const Json values = record.value(key, Json());
  if (!values.is_array() || values.empty() || !std::ranges::all_of(values, &Json::is_number))
    return nullptr;
  return mean_of(values.get<std::vector<double>>());
}

void add_final_evaluation(RunResults& run, const Json& record) {
  run.summary.emplace("worker_accuracy", mean_over_workers(record, "worker_top1"));
  run.summary.emplace("worker_loss", mean_over_workers(record, "worker_loss"));
  // A summary that another trainer wrote need not repeat these.
  for (const auto& [from, to] : {std::pair("top1", "test_accuracy"),
                                 {"loss", "test_loss"},
                                 {"suboptimality", "suboptimality"},
                                 {"gradient_norm", "gradient_norm"}}) {
    if (const std::optional<double> value = number_in(record, from))
      run.summary.emplace(to, *value);
  }
}

/// Adds to the summary what only the evaluation records tell.
void read_evaluations(RunResults& run, std::optional<double> target_accuracy) {
  std::ifstream metrics(run.folder / "metrics.jsonl");
  Json last;
  Json at_target;
  for (std::string line; std::getline(metrics, line);) {
    if (line.find("evaluation") == std::string::npos) continue;
    Json record = Json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!record.is_object() || record["type"] != "evaluation") continue;
    if (target_accuracy && at_target.is_null() && number_in(record, "top1") >= target_accuracy)
      at_target = record;
    // Another trainer may write one step's scores in several records.
    if (number_in(record, "step") != number_in(last, "step")) last = Json::object();
    last.update(record);
  }
  if (target_accuracy) {
    const std::optional<double> bits = number_in(at_target, "bits_sent");
    run.has_reached_target = !at_target.is_null();
    run.summary["seconds_to_target"] = or_null(number_in(at_target, "seconds"));
    run.summary["bits_per_worker_to_target"] =
        bits && run.workers() ? Json(*bits / *run.workers()) : Json();
  }
  // An earlier evaluation is not the run's result.
  const std::optional<double> step = number_in(last, "step");
  const bool is_final = last.is_object() && !(step && step < run.number("steps"));
  if (run.status == "done" && is_final) add_final_evaluation(run, last);
}

}  // namespace

double mean_of(const std::vector<double>& numbers) {
  return std::accumulate(numbers.begin(), numbers.end(), 0.0) / static_cast<double>(numbers.size());
}

std::optional<double> RunResults::number(const std::string& key) const {
  return number_in(summary, key);
}

std::string RunResults::value(const std::string& key) const {
  return key == "case" ? case_name : settings.value(key, "");
}

bool RunResults::ignores(const std::string& key) const { return is_ignored(settings, key); }

std::optional<double> RunResults::workers() const {
  const std::optional<double> count = parse_number(value("workers"));
  if (count >= 1) return count;
  return number("workers") >= 1 ? number("workers") : std::nullopt;
}

std::vector<std::string> keys_of(const std::vector<RunResults>& runs) {
  std::vector<std::string> keys{"case"};
  std::set<std::string> seen{"case", "seed"};
  for (const RunResults& run : runs) {
    for (const auto& [key, text] : run.settings.items()) {
      if (seen.insert(key).second) keys.push_back(key);
    }
  }
  return keys;
}

std::string to_key(std::string_view text) {
  std::string key(trim(text));
  std::ranges::replace(key, '_', '-');
  return key;
}

std::vector<std::string> parse_keys(const std::string& list, const std::vector<std::string>& known,
                                    std::string_view flag) {
  std::vector<std::string> keys;
  for (const std::string& item : split(list, ',')) {
    const std::string key = to_key(item);
    if (key.empty() || std::ranges::count(keys, key) > 0) continue;
    if (std::ranges::count(known, key) == 0)
      refuse_unknown(fmt::format("key of {}", flag), key, known);
    keys.push_back(key);
  }
  return keys;
}

std::vector<RunResults> gather_runs(const std::vector<std::string>& folders,
                                    std::optional<double> target_accuracy) {
  std::vector<RunResults> runs;
  std::set<fs::path> seen;
  SlurmQueue queue;
  for (const std::string& root : folders) {
    const std::vector<fs::path> found = runs_under(root);
    if (found.empty())
      throw InputError(fmt::format(
          "'{}' holds no runs; pass the --out folder of 'gossip sweep' or 'gossip train'", root));
    for (const fs::path& folder : found) {
      if (!seen.insert(fs::canonical(folder)).second) continue;
      const RunStatus run_status = read_run_status(folder, queue);
      RunResults run{
          .folder = folder,
          .name = folders.size() > 1 || folder == root ? folder : folder.lexically_relative(root),
          .status = run_status.status,
          .summary = read_summary(folder)};
      read_settings(run);
      if (run.status == "failed") run.summary["error"] = run_status.detail;
      read_evaluations(run, target_accuracy);
      runs.push_back(std::move(run));
    }
  }
  return runs;
}

}  // namespace gossip::app
