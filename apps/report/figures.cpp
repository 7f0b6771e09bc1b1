#include "report/figures.hpp"

#include "report/scripts.hpp"
#include "system/process.hpp"

#include <gossip/error.hpp>
#include <gossip/peer_schedule.hpp>
#include <gossip/schedule.hpp>
#include <gossip/util/output_file.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <set>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr int max_drawn_workers = 64;
constexpr std::int64_t max_drawn_rounds = 6;
constexpr std::size_t max_drawn_schedules = 24;

/// Returns the edges of the first rounds, each as [sender, receiver].
Json edges_of(const Schedule& schedule) {
  Json rounds = Json::array();
  for (std::int64_t round = 0; round < std::min(max_drawn_rounds, schedule.representative_rounds());
       ++round) {
    Json& edges = rounds.emplace_back(Json::array());
    for (int worker = 0; worker < schedule.topology().workers(); ++worker) {
      for (const Share& share : schedule.neighbourhood(worker, round).out)
        edges.push_back({worker, share.peer});
    }
  }
  return rounds;
}

/// Describes the communication schedules to draw, using each method's first seed.
Json schedules_of(const Comparison& comparison, std::set<std::string>& notes) {
  std::map<std::string, Json> drawn;
  for (const Method& method : comparison.methods) {
    const Json& settings = method.runs.front()->settings;
    const std::string topology = settings.value("topology", "");
    // Another trainer's "ring" need not be ours.
    if (topology.empty() || method.runs.front()->is_foreign) continue;
    const auto number = [&](const char* key) {
      return parse_integer(settings.value(key, "1")).value_or(1);
    };
    const auto workers = static_cast<int>(number("workers") / number("group-size"));
    try {
      if (workers > max_drawn_workers)
        throw InputError(fmt::format("it has more than {} workers", max_drawn_workers));
      const PeerSchedule schedule(settings.value("peers", "auto"));
      std::vector<std::optional<int>> counts{schedule.at(0)};
      for (const PeerSchedule::Change& change : schedule.changes())
        counts.emplace_back(change.peers);
      for (const std::optional<int> peers : counts) {
        const Schedule graph(
            make_topology(topology, {workers, peers, static_cast<std::uint64_t>(number("seed"))}),
            make_mixing("uniform"));
        const Topology::Traits traits = graph.topology().traits();
        const std::string title = fmt::format("{}, {} workers, {} peer{}", topology, workers,
                                              traits.peers, traits.peers == 1 ? "" : "s");
        if (drawn.size() == max_drawn_schedules && !drawn.contains(title))
          throw InputError("the figure has no room for more schedules");
        drawn[title] = {{"title", title},
                        {"workers", workers},
                        {"period", or_null(traits.period)},
                        {"rounds", edges_of(graph)}};
      }
    } catch (const InputError& error) {
      notes.insert(fmt::format("A schedule of {} is not drawn: {}.", topology, error.what()));
    }
  }
  Json all = Json::array();
  for (const auto& [title, drawing] : drawn) all.push_back(drawing);
  return all;
}

/// Returns the comparison without the empty level of each factor that some methods ignore.
Comparison without_ignored_levels(Comparison comparison) {
  for (Factor& factor : comparison.factors) {
    const auto ignores = [&](const Method& each) { return each.runs.front()->ignores(factor.key); };
    if (std::ranges::any_of(comparison.methods, ignores)) std::erase(factor.levels, "");
  }
  return comparison;
}

/// Gives each level a name, and a label that can be understood without the factor's title.
Json factors_of(const Comparison& comparison, const DisplayNames& names) {
  static const std::set<std::string_view> self_explanatory{
      "case", "algorithm", "topology", "compressor", "model", "partition", "data"};
  Json all = Json::array();
  for (const Factor& factor : comparison.factors) {
    const std::string title = names.of_key(factor.key);
    Json levels = Json::array();
    for (const std::string& value : factor.levels) {
      const std::string name = names.of_value(factor.key, value);
      const bool stands_alone =
          name.empty() || name != value || self_explanatory.contains(factor.key);
      levels.push_back(
          {{"name", name}, {"label", stands_alone ? name : fmt::format("{} {}", title, name)}});
    }
    all.push_back(
        {{"key", factor.key}, {"title", title}, {"is_tuned", factor.is_tuned}, {"levels", levels}});
  }
  return all;
}

/// A method's level is null for a factor that it ignores.
Json series_of(const Comparison& comparison, const fs::path& folder) {
  Json all = Json::array();
  for (const Method& method : comparison.methods) {
    const RunResults& first = *method.runs.front();
    Json levels = Json::object();
    for (const Factor& factor : comparison.factors) {
      levels[factor.key] =
          first.ignores(factor.key) ? Json() : Json(factor.level_of(first.value(factor.key)));
    }
    Json runs = Json::array();
    for (const RunResults* run : method.runs) {
      runs.push_back({{"folder", fs::relative(run->folder, folder)},
                      {"status", run->status},
                      {"summary", run->summary}});
    }
    all.push_back({{"levels", levels},
                   {"algorithm", first.value("algorithm")},
                   {"workers", or_null(first.workers())},
                   {"runs", runs}});
  }
  return all;
}

Json cells_of(const Table& table) {
  Json rows = Json::array();
  for (const Row& row : table.rows) {
    Json& cells = rows.emplace_back(Json::array());
    for (const Cell& cell : row)
      cells.push_back({{"text", cell.text()}, {"is_best", cell.is_best}});
  }
  return rows;
}

}  // namespace

std::string draw_figures(const Report& report, const FigureOptions& options, const fs::path& folder,
                         const std::string& python) {
  std::set<std::string> notes;
  const Comparison comparison = without_ignored_levels(report.comparison);
  const Json schedules = schedules_of(comparison, notes);
  const Json data{{"figure",
                   {{"facets", or_null(options.facets)},
                    {"channels", options.channels},
                    {"x_axes", options.x_axes},
                    {"inches", or_null(options.inches)}}},
                  {"main_settings", report.preamble.main_settings},
                  {"other_settings", report.preamble.other_settings},
                  {"warnings", report.preamble.warnings},
                  {"rows", cells_of(report.table)},
                  {"name_columns", report.table.name_columns},
                  {"notes", report.table.notes},
                  {"factors", factors_of(comparison, report.names)},
                  {"series", series_of(comparison, folder)},
                  {"schedules", schedules},
                  {"schedule_notes", notes}};
  replace_file(folder / "data.json", to_text(data, -1));
  write_plot_scripts(folder / "plots");

  const std::optional<std::string> program = find_python(python, "matplotlib");
  if (!program)
    return "There is no Python to draw the figures; install python3-matplotlib, or pass "
           "--python.\n";
  constexpr double timeout_seconds = 1800;
  const CommandResult drawing =
      capture({*program, "-B", folder / "plots/draw.py"}, timeout_seconds);
  if (drawing.status == 0) return drawing.output;
  throw Error(fmt::format("the tables are in '{}', but drawing the figures failed: {}",
                          folder.string(), trim(drawing.output)));
}

}  // namespace gossip::app
