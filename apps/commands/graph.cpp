// `gossip graph`: reports how fast a schedule mixes and what it costs, without running it.
#include "commands/commands.hpp"
#include "util/json.hpp"

#include <gossip/gossip.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

namespace gossip::app {
namespace {

constexpr std::int64_t max_listed_rounds = 256;
constexpr double max_listed_numbers = 1 << 22;
constexpr double max_drawn_edges = 100'000;

void require_printable(double count, double most, std::string_view what) {
  if (count <= most) return;
  throw InputError(fmt::format(
      "that would print {:.0f} {}, and the limit is {:.0f}; use fewer workers", count, what, most));
}

Json peers_of(const Schedule& schedule, int worker) {
  const auto list = [](const std::vector<Share>& shares) {
    Json peers = Json::array();
    for (const Share& share : shares)
      peers.push_back({{"peer", share.peer}, {"weight", share.weight}});
    return peers;
  };
  Json rounds;
  for (std::int64_t round = 0;
       round < std::min(schedule.representative_rounds(), max_listed_rounds); ++round) {
    const Neighbourhood near = schedule.neighbourhood(worker, round);
    rounds.push_back({{"keep", near.keep}, {"out", list(near.out)}, {"in", list(near.in)}});
  }
  return rounds;
}

/// Returns the largest number of public copies that any worker keeps under choco: its own and one
/// per in-neighbour, in every round of the period.
std::size_t max_public_copies(const Schedule& schedule) {
  std::size_t most = 0;
  Neighbourhood near;
  for (int worker = 0; worker < schedule.representative_workers(); ++worker) {
    std::size_t copies = 0;
    for (std::int64_t round = 0; round < schedule.representative_rounds(); ++round) {
      schedule.neighbourhood(worker, round, near);
      copies += 1 + near.in.size();
    }
    most = std::max(most, copies);
  }
  return most;
}

void add_costs(Json& result, const Schedule& schedule, const Survey& shape,
               const Settings& settings) {
  constexpr double header_bytes = sizeof(double);
  const auto compressor = make_compressor(settings.compressor.text());
  const double workers = schedule.topology().workers();
  const std::int64_t model_bytes = *settings.parameters * 4;
  // A tensor is limited in size, so a very large model counts as several.
  const std::int64_t tensors = *settings.parameters / (1 << 30) + 1;
  const double message =
      header_bytes +
      static_cast<double>(tensors * compressor->max_bytes(*settings.parameters / tensors));
  const std::optional<std::int64_t> period = schedule.topology().traits().period;
  result["parameters"] = *settings.parameters;
  result["compressor"] = compressor->name();
  result["choco_memory_bytes"] = period ? Json(static_cast<double>(max_public_copies(schedule)) *
                                               static_cast<double>(model_bytes))
                                        : Json();
  result["bytes_per_step"] = message * shape.mean_out_degree;
  result["busiest_bytes_per_step"] = message * shape.busiest_mean_out_degree;
  result["allreduce_bytes_per_step"] =
      2 * (workers - 1) / workers * static_cast<double>(model_bytes);
}

Json analyse_schedule(const Schedule& schedule, const Settings& settings) {
  const Topology& topology = schedule.topology();
  const double workers = topology.workers();
  const std::int64_t rounds = schedule.representative_rounds();
  if (settings.matrices)
    require_printable(static_cast<double>(rounds) * workers * workers, max_listed_numbers,
                      "weights");

  const Survey shape = survey(schedule);
  const std::optional<Spectrum> found = spectrum(schedule);
  const auto period = topology.traits().period;
  std::vector<std::string> warnings = warnings_about(schedule);
  if (period && !found) {
    warnings.push_back(
        fmt::format("the schedule is too large for its spectrum to be computed; the limit is {} "
                    "workers, except on a topology with cyclic offsets and a short period",
                    max_dense_workers));
  }
  const LinkFailures failures = link_failures_of(topology).value_or(LinkFailures());
  Json result{{"topology", topology.name()},
              {"mixing", schedule.mixing_name()},
              {"workers", topology.workers()},
              {"peers", topology.traits().peers},
              {"period", or_null(period)},
              {"link_failure_probability", failures.probability},
              {"directed", shape.directed},
              {"out_degree",
               {{"min", shape.out_degree.least},
                {"mean", shape.mean_out_degree},
                {"max", shape.out_degree.most}}},
              {"in_degree", {{"min", shape.in_degree.least}, {"max", shape.in_degree.most}}},
              {"doubly_stochastic", shape.doubly_stochastic},
              {"spectral_gap", found ? Json(found->gap) : Json()},
              {"rounds_to_exact_average", found ? or_null(found->rounds_to_exact_average) : Json()},
              {"warnings", warnings}};
  if (settings.parameters) add_costs(result, schedule, shape, settings);
  if (settings.worker) {
    result["worker"] = *settings.worker;
    result["rounds"] = peers_of(schedule, static_cast<int>(*settings.worker));
  }
  for (std::int64_t round = 0; settings.matrices && round < rounds; ++round) {
    result["matrices"].push_back(schedule.matrix(round));
  }
  return result;
}

std::string shares_as_text(const Json& shares) {
  std::string text;
  for (const Json& share : shares)
    text += fmt::format(" {} ({:.4g})", share["peer"].get<int>(), share["weight"].get<double>());
  return text.empty() ? " nobody" : text;
}

std::string analysis_as_text(const Json& result) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("{:<26}{}\n", label, value);
  };
  const auto number = [&](const char* key, const char* if_none) {
    return result[key].is_null() ? if_none : fmt::format("{:.7g}", result[key].get<double>());
  };
  const auto range = [&](const char* key) {
    const Json& degree = result[key];
    return degree["min"] == degree["max"] ? degree["min"].dump()
                                          : degree["min"].dump() + " to " + degree["max"].dump();
  };
  const auto bytes = [&](const char* key) {
    return result[key].is_null() ? "needs a period" : format_bytes(result[key]);
  };

  line("topology", fmt::format("{}, {}", result["topology"].get<std::string>(),
                               result["directed"] ? "directed" : "undirected"));
  line("mixing", result["mixing"]);
  line("workers", result["workers"].dump());
  line("period", number("period", "none"));
  if (result["link_failure_probability"] > 0)
    line("link failure probability", number("link_failure_probability", ""));
  line("out-degree", range("out_degree"));
  line("in-degree", range("in_degree"));
  line("doubly stochastic", result["doubly_stochastic"] ? "yes" : "no");
  line("spectral gap", number("spectral_gap", "not computed"));
  line("rounds to exact average",
       number("rounds_to_exact_average",
              result["spectral_gap"].is_null() ? "not computed" : "none in a period"));
  if (result.contains("parameters")) {
    line("choco memory per worker", bytes("choco_memory_bytes"));
    line("sent per worker per step",
         fmt::format("{} with {} (the busiest worker {}); with all-reduce {}",
                     bytes("bytes_per_step"), result["compressor"].get<std::string>(),
                     bytes("busiest_bytes_per_step"), bytes("allreduce_bytes_per_step")));
  }
  int round = 0;
  for (const Json& near : result.value("rounds", Json::array())) {
    line(fmt::format("worker {}, round {}", result["worker"].dump(), round++),
         fmt::format("keeps {:.4g}; sends to{}; receives from{}", near["keep"].get<double>(),
                     shares_as_text(near["out"]), shares_as_text(near["in"])));
  }
  round = 0;
  for (const Json& matrix : result.value("matrices", Json::array())) {
    text += fmt::format("\nW of round {}, with one row per receiver\n", round++);
    for (const Json& row : matrix) {
      for (const double weight : row) text += fmt::format("{:10.6f}", weight);
      text += '\n';
    }
  }
  for (const Json& warning : result["warnings"])
    text += fmt::format("warning: {}\n", warning.get<std::string>());
  return text;
}

/// Returns a Graphviz drawing with one cluster per round. Two opposite edges of equal weight are
/// drawn as one line.
std::string as_dot(const Schedule& schedule) {
  const int workers = schedule.topology().workers();
  const std::int64_t rounds = schedule.representative_rounds();
  require_printable(
      static_cast<double>(rounds * workers) * std::max(1.0, survey(schedule).mean_out_degree),
      max_drawn_edges, "edges");

  std::string title;
  for (const char letter : schedule.topology().name()) {
    if (letter == '"' || letter == '\\') title += '\\';
    title += letter == '&' ? "&amp;" : std::string(1, letter);
  }
  std::string text =
      fmt::format("digraph gossip {{\n  label=\"{}\";\n  node [shape=circle];\n", title);
  for (std::int64_t round = 0; round < rounds; ++round) {
    text += fmt::format("  subgraph cluster_{0} {{\n    label=\"round {0}\";\n", round);
    for (int worker = 0; worker < workers; ++worker) {
      text += fmt::format("    r{0}w{1} [label=\"{1}\"];\n", round, worker);
      const Neighbourhood near = schedule.neighbourhood(worker, round);
      for (const Share& out : near.out) {
        const bool mutual = std::any_of(near.in.begin(), near.in.end(), [&](const Share& in) {
          return in.peer == out.peer && in.weight == out.weight;
        });
        if (mutual && out.peer < worker) continue;
        text += fmt::format("    r{0}w{1} -> r{0}w{2} [label=\"{3:.3g}\"{4}];\n", round, worker,
                            out.peer, out.weight, mutual ? ", dir=both" : "");
      }
    }
    text += "  }\n";
  }
  return text + "}\n";
}

}  // namespace

void graph(Job& job, Settings settings) {
  std::string output;
  job.propagate_errors([&] {
    const auto workers =
        static_cast<int>(settings.workers.value_or(default_workers(Command::graph)));
    const PeerSchedule peers(settings.peers);
    if (peers.changes().size() > 1)
      throw InputError(
          "'gossip graph' shows one number of peers at a time; give --peers a number, not a "
          "schedule");
    if (settings.json && settings.dot)
      throw InputError("--json and --dot exclude each other; give one");
    make_compressor(settings.compressor.text());
    const Schedule schedule(
        make_topology(settings.topology.text(), {workers, peers.at(0), settings.seed}),
        make_mixing(settings.mixing.text()));
    output = settings.dot ? as_dot(schedule)
             : settings.json
                 ? to_text(analyse_schedule(schedule, settings), settings.matrices ? -1 : 2)
                 : analysis_as_text(analyse_schedule(schedule, settings));
  });
  job.print(output);
}

}  // namespace gossip::app
