// `gossip doctor`: reports the MPI, cores, GPUs and links of a job, and suggests improvements.
#include "commands/commands.hpp"
#include "records/progress_bar.hpp"
#include "system/environment.hpp"
#include "util/json.hpp"

#include <gossip/gossip.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sched.h>

#include <bitset>
#include <set>

namespace gossip::app {
namespace {

using Cores = std::bitset<CPU_SETSIZE>;

struct RankInfo {
  Diagnosis transport;
  Cores cores;
  int gpus = 0;
  int gpu = -1;
};

RankInfo examine_rank(Communicator& world) {
  RankInfo rank{diagnose(world), {}, find_cuda_devices().count};
  for (const int core : usable_cores()) rank.cores.set(core);
  if (rank.gpus > 0) rank.gpu = choose_device("cuda", world.local_rank()).index;
  return rank;
}

/// Formats a set of cores as in "0-3,8".
std::string as_ranges(const Cores& cores) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, end = 0; first < cores.size(); first = end + 1) {
    for (end = first; end < cores.size() && cores[end];) ++end;
    if (end > first)
      ranges.push_back(end - first == 1 ? std::to_string(first)
                                        : fmt::format("{}-{}", first, end - 1));
  }
  return fmt::to_string(fmt::join(ranges, ","));
}

void advise_on_machines(const Communicator& world, const std::vector<RankInfo>& ranks,
                        std::vector<std::string>& advice) {
  std::map<std::string, std::vector<RankInfo>> hosts;
  for (int rank = 0; rank < world.size(); ++rank) hosts[world.host(rank)].push_back(ranks[rank]);
  std::map<std::string, std::vector<std::string>> hosts_by_advice;
  for (const auto& [host, local] : hosts) {
    Cores all;
    for (const RankInfo& rank : local) all |= rank.cores;
    const auto add = [&, name = host](const char* text) { hosts_by_advice[text].push_back(name); };
    if (all.count() < local.size()) {
      add("there are more ranks than cores; start fewer, or set OMPI_MCA_mpi_yield_when_idle=1");
    } else if (world.size() > 1 && local.front().cores.count() == 1) {
      add("a rank has one core, which its progress thread must share; pass mpirun --bind-to none, "
          "or srun --cpus-per-task=2");
    }
    const int gpus = local.front().gpus;
    if (gpus > 1 && std::cmp_less(local.size(), gpus))
      add("some GPUs have no rank; start one rank per GPU");
    if (gpus > 0 && std::cmp_greater(local.size(), gpus)) {
      add("ranks share GPUs, unless Slurm shows each rank only its own; start one rank per GPU");
    }
    if (gpus > 0 && !local.front().transport.cuda_aware) {
      add("this MPI is not known to be CUDA-aware, so messages pass through the host; if it is, "
          "--force-cuda-aware-mpi may be faster");
    }
  }
  for (const auto& [text, names] : hosts_by_advice) {
    advice.push_back(
        fmt::format("on {}{}, {}", names.front(),
                    names.size() > 1 ? fmt::format(" and {} more", names.size() - 1) : "", text));
  }
}

void advise_on_links(const Communicator& world, const std::vector<RankInfo>& ranks,
                     std::vector<std::string>& advice) {
  constexpr double slow = 5e9;
  std::vector<std::pair<double, int>> speeds;  // Only links between hosts count.
  for (int rank = 0; rank < world.size(); ++rank) {
    if (world.host(rank) == world.host((rank + world.size() - 1) % world.size())) continue;
    speeds.emplace_back(ranks[rank].transport.bits_per_second, rank);
  }
  if (speeds.empty()) return;
  std::ranges::sort(speeds);
  const double median = speeds[speeds.size() / 2].first;
  if (median < slow) {
    advice.push_back(
        fmt::format("links between hosts carry {}/s; check that MPI uses the fastest network, or "
                    "compress with --compressor int2",
                    format_bits(median)));
  }
  if (speeds.front().first < median / 3) {
    advice.push_back(
        fmt::format("the link into {} is far slower than the others; exclude that host",
                    world.host(speeds.front().second)));
  }
}

Json findings(const Communicator& world, const std::vector<RankInfo>& ranks) {
  constexpr std::array levels{"MPI_THREAD_SINGLE", "MPI_THREAD_FUNNELED", "MPI_THREAD_SERIALIZED",
                              "MPI_THREAD_MULTIPLE"};
  const Diagnosis& first = ranks.front().transport;
  const std::optional<Launcher> launcher = find_launcher();
  Json result{{"version", version()},
              {"mpi", world.transport()},
              {"launcher", launcher ? launcher->name : "none"},
              {"thread_level", levels.at(first.thread_level)},
              {"cuda_aware", first.cuda_aware},
              {"fault_tolerance", !mpi_has_fault_tolerance() ? "absent"
                                  : first.fault_tolerant     ? "on"
                                                             : "off"},
              {"why_no_gpu", or_null(find_cuda_devices().why_none)}};
  for (int index = 0; index < world.size(); ++index) {
    const RankInfo& rank = ranks[index];
    result["ranks"].push_back({{"rank", index},
                               {"host", world.host(index)},
                               {"cores", as_ranges(rank.cores)},
                               {"gpu", rank.gpu < 0 ? "none" : to_string(Device::cuda(rank.gpu))},
                               {"bits_per_second", rank.transport.bits_per_second},
                               {"latency_seconds", rank.transport.latency}});
  }
  std::vector<std::string> advice;
  if (world.size() == 1) {
    advice.emplace_back(
        "there is one rank, so no link was measured; run this under mpirun or srun, with the job's "
        "own flags");
  } else if (!first.progresses_in_background) {
    advice.emplace_back(
        "transfers cannot overlap the gradient computation; use an MPI that offers "
        "MPI_THREAD_MULTIPLE");
  }
  advise_on_machines(world, ranks, advice);
  advise_on_links(world, ranks, advice);
  result["advice"] = advice;
  return result;
}

std::string findings_as_text(const Json& result) {
  const auto word = [](const Json& value) { return value.get<std::string>(); };
  std::string text = fmt::format(
      "libgossip     {}\nMPI           {}\nlauncher      {}\nthread level  {}\nCUDA-aware    {}\n",
      word(result["version"]), word(result["mpi"]), word(result["launcher"]),
      word(result["thread_level"]), result["cuda_aware"] ? "yes" : "no");
  const std::map<std::string, const char*> on_failure{
      {"absent",
       "a failure ends the job; --on-failure continue needs Open MPI 5 (scripts/build-ulfm)"},
      {"off", "this MPI has it; 'gossip launch --on-failure continue' turns it on"},
      {"on", "the job can continue after a failure"}};
  const std::string tolerance = word(result["fault_tolerance"]);
  text += fmt::format("ULFM          {}: {}\n", tolerance, on_failure.at(tolerance));
  if (!result["why_no_gpu"].is_null())
    text += fmt::format("no GPU        {}\n", word(result["why_no_gpu"]));
  constexpr const char* row = "{:>5}  {:<20} {:<12} {:<8} {}\n";
  text += '\n' + fmt::format(row, "rank", "host", "cores", "GPU", "link from the previous rank");
  for (const Json& rank : result["ranks"]) {
    const double speed = rank["bits_per_second"];
    text += fmt::format(row, rank["rank"].dump(), word(rank["host"]), word(rank["cores"]),
                        word(rank["gpu"]),
                        speed > 0 ? fmt::format("{}/s, {:.1f} us", format_bits(speed),
                                                1e6 * rank["latency_seconds"].get<double>())
                                  : "none");
  }
  text += result["advice"].empty() ? "\nnothing to change\n" : "\nto change:\n";
  for (const Json& advice : result["advice"]) text += fmt::format("- {}\n", word(advice));
  return text;
}

}  // namespace

// NOLINTNEXTLINE(*-unnecessary-value-param): all commands have one signature
void doctor(Job& job, Settings settings) {
  Communicator world = Communicator::world();
  world.set_timeout(settings.timeout);
  const Json result = findings(world, world.all_gather(examine_rank(world)));
  job.print(settings.json ? to_text(result, 2) : findings_as_text(result));
}

}  // namespace gossip::app
