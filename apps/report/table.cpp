#include "report/table.hpp"

#include "report/columns.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip::app {
namespace {

template <class Predicate>
bool any_run(const Comparison& comparison, const Predicate& predicate) {
  return std::ranges::any_of(comparison.methods, [&](const Method& method) {
    return std::ranges::any_of(method.runs, [&](const RunResults* run) { return predicate(*run); });
  });
}

void add_note_on_seconds(Table& table, const Comparison& comparison) {
  const auto is_simulated = [](const RunResults& run) {
    return run.number("simulated_seconds").has_value();
  };
  const auto shares_cores = [](const RunResults& run) {
    return run.summary.value("transport", Json()) == "simulated";
  };
  if (mixes_clocks(comparison)) {
    table.notes.emplace_back("Some runs' seconds are simulated, and others' are not.");
  } else if (any_run(comparison, is_simulated)) {
    table.notes.emplace_back("Seconds are simulated.");
  } else if (any_run(comparison, shares_cores)) {
    table.notes.emplace_back(
        "Simulated workers shared this machine's cores, so the seconds do not predict a cluster's; "
        "set link and compute-time to model one.");
  }
}

void add_notes(Table& table, const Comparison& comparison,
               const std::vector<std::string>& results) {
  const auto shows = [&](const char* key) { return std::ranges::count(results, key) > 0; };
  table.notes.emplace_back(
      "Values are the mean ± the sample standard deviation over the finished runs; a deviation "
      "that rounds to zero is left out.");
  if (shows("worker-accuracy") || shows("worker-loss")) {
    table.notes.emplace_back(
        "The workers' score is the mean over their own models; other scores are the average "
        "model's.");
  }
  if (shows("gamma")) {
    const bool has_schedule = any_run(comparison, [](const RunResults& run) {
      const std::string schedule = run.value("consensus-schedule");
      return !schedule.empty() && schedule != "constant";
    });
    table.notes.push_back(
        fmt::format("γ is the consensus step size{}, for each number of peers in turn.",
                    has_schedule ? " before its schedule's factor" : ""));
  }
  table.notes.insert(table.notes.end(), comparison.notes.begin(), comparison.notes.end());
  add_note_on_seconds(table, comparison);
}

/// Sorts the methods by the levels of the factors that the table shows.
void sort_methods(Comparison& comparison, const std::vector<std::size_t>& shown) {
  const auto levels_of = [&](const Method& method) {
    std::vector<std::size_t> levels;
    for (const std::size_t i : shown)
      levels.push_back(comparison.factors[i].level_of(method.values[i]));
    return levels;
  };
  std::ranges::sort(comparison.methods, {}, levels_of);
  const auto twin = std::ranges::adjacent_find(comparison.methods, {}, levels_of);
  if (twin == comparison.methods.end()) return;
  const auto factor =
      std::ranges::mismatch(twin->values, std::next(twin)->values).in1 - twin->values.begin();
  throw InputError(
      fmt::format("some rows would differ only in {0}, which --columns leaves out; add {0} to it, "
                  "or choose one value with --filter",
                  comparison.factors[static_cast<std::size_t>(factor)].key));
}

void append_column(Table& table, const std::vector<Cell>& cells) {
  table.rows.resize(cells.size());
  for (std::size_t row = 0; row < cells.size(); ++row) table.rows[row].push_back(cells[row]);
}

}  // namespace

std::string Cell::text() const {
  return value + (deviation.empty() ? "" : " ± " + deviation) +
         (remark.empty() ? "" : ' ' + remark);
}

Table tabulate(Comparison comparison, const DisplayNames& names, const TableOptions& options) {
  std::vector<std::size_t> factors;
  std::vector<std::string> results;
  if (options.columns.empty()) {
    for (std::size_t i = 0; i < comparison.factors.size(); ++i) factors.push_back(i);
    results = default_results(comparison, options.target_accuracy.has_value());
  }
  for (const std::string& key : options.columns) {
    const auto factor = std::ranges::find(comparison.factors, key, &Factor::key);
    if (factor != comparison.factors.end()) {
      factors.push_back(static_cast<std::size_t>(factor - comparison.factors.begin()));
    } else if (is_result(key, comparison)) {
      results.push_back(key);
    }
  }
  sort_methods(comparison, factors);

  const bool are_runs_uniform = std::ranges::all_of(comparison.methods, [&](const Method& method) {
    const std::size_t count = comparison.methods.front().runs.size();
    return method.runs.size() == count && method.count("done") == count;
  });
  // The runs are always counted, or nothing would show that a mean lacks some of its seeds.
  const bool has_asked_for_runs = std::ranges::count(options.columns, "runs") > 0;
  if (!has_asked_for_runs) results.insert(results.begin(), "runs");

  Table table{.name_columns = factors.size() + (results.front() == "runs" ? 1 : 0)};
  if (are_runs_uniform && !has_asked_for_runs) table.uniform_runs_column = factors.size();
  for (const std::size_t i : factors) {
    const std::string& key = comparison.factors[i].key;
    std::vector<Cell> cells{{names.of_key(key)}};
    for (const Method& method : comparison.methods)
      cells.push_back({names.of_value(key, method.values[i])});
    append_column(table, cells);
  }
  for (const std::string& key : results) {
    std::vector<Cell> cells = result_column(key, comparison, options.target_accuracy);
    cells.front().value = names.of_key(key, cells.front().value);
    append_column(table, cells);
  }
  add_notes(table, comparison, results);
  return table;
}

}  // namespace gossip::app
