// Translates the flags of gossip_sgd.py, the reference code of stochastic gradient push.
#include "compat/old_flags.hpp"
#include "system/environment.hpp"

#include <gossip/device.hpp>
#include <gossip/util/text.hpp>

#include <cmath>
#include <filesystem>

namespace gossip::app {
namespace {

/// Reads a flag's numbers in pairs. `inside` joins the two of a pair, and `between` joins the
/// pairs.
std::string pairs(OldFlags& flags, const std::string& name, const std::vector<double>& fallback,
                  char inside, char between) {
  const std::vector<double> numbers = flags.numbers(name).value_or(fallback);
  if (numbers.empty() || numbers.size() % 2 != 0)
    OldFlags::refuse(name, "takes pairs of numbers, each an epoch and its value");
  std::string text;
  for (std::size_t i = 0; i < numbers.size(); i += 2)
    text += fmt::format("{}{}{}{}", between, numbers[i], inside, numbers[i + 1]);
  return text.substr(1);
}

void translate_gossip(OldFlags& flags, Translation& train) {
  const bool all_reduce = flags.boolean("all_reduce", false);
  const bool bilateral = flags.boolean("bilat", false);
  const bool push_sum = flags.boolean("push_sum", true);
  // gossip_sgd_adpsgd.py, the script that has --bilat, has a different default graph.
  std::string topology = flags.choice("graph_type", bilateral ? "0" : "5",
                                      {{"-1", ""},
                                       {"0", "directed-exponential"},
                                       {"1", "bipartite-exponential"},
                                       {"2", "directed-linear"},
                                       {"3", "bipartite-linear"},
                                       {"4", "ring"},
                                       {"5", "exponential"}});
  const std::string mixing =
      flags.choice("mixing_strategy", "0", {{"-1", "auto"}, {"0", "uniform"}});
  const std::string peers = pairs(flags, "peers_per_itr_schedule", {0, 1}, ':', ',');
  if (all_reduce || bilateral) flags.ignore({"synch_freq"});
  const double staleness = flags.number("synch_freq").value_or(0);
  // With --synch_freq the old program does not wait for a round, whatever --overlap says.
  train.set("overlap", flags.boolean("overlap", false) || staleness > 0);
  train.set("algorithm", all_reduce  ? "allreduce"
                         : bilateral ? "adpsgd"
                         : push_sum  ? "sgp"
                                     : "dpsgd");
  if (all_reduce) return;
  if (topology.empty())
    OldFlags::refuse("graph_type", "-1 goes with --all_reduce True; choose a graph from 0 to 5");
  if (bilateral && (topology == "directed-exponential" || topology == "exponential")) {
    flags.note(
        fmt::format("adpsgd pairs odd with even ranks, so the {} graph is replaced by its "
                    "bipartite form, --graph_type 1",
                    topology));
    topology = "bipartite-exponential";
  }
  train.set("topology", topology);
  train.set("mixing", mixing);
  train.set("peers", peers);
  train.set("staleness", staleness);
}

/// Returns the first number with which one of these environment variables starts, such as 2 in
/// Slurm's "2(x4)", or 0 if there is none.
std::int64_t leading_count(std::initializer_list<const char*> names) {
  for (const char* name : names) {
    const std::string text = from_environment(name);
    if (const auto count = parse_integer(text.substr(0, text.find_first_of("(,")))) return *count;
  }
  return 0;
}

/// The old program spreads a task's batch over all the GPUs that it sees. A rank here uses one.
void note_idle_gpus(OldFlags& flags, const Translation& train, double batch) {
  const std::string visible = from_environment("CUDA_VISIBLE_DEVICES");
  const std::int64_t gpus =
      visible.empty()
          ? std::max<std::int64_t>(leading_count({"SLURM_GPUS_ON_NODE"}), find_cuda_devices().count)
          : std::ssize(split(visible, ','));
  const std::int64_t ranks =
      std::max<std::int64_t>(1, leading_count({"OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS",
                                               "SLURM_STEP_TASKS_PER_NODE"}));
  if (gpus <= ranks) return;
  const bool has_groups = train.values.at("algorithm") != "adpsgd";
  flags.note(fmt::format(
      "a rank uses one GPU, so {0} of this node's {1} would idle; {2} start {1} ranks per node "
      "(srun --ntasks-per-node={1}) with --batch_size {3}{4}",
      gpus - ranks, gpus, has_groups ? "for the same training on all," : "to make each a worker,",
      std::ceil(batch * static_cast<double>(ranks) / static_cast<double>(gpus)),
      has_groups ? fmt::format(" -- --group-size {}", gpus / ranks) : ""));
}

void translate_training(OldFlags& flags, Translation& train) {
  constexpr double reference_batch = 256;
  const double batch = flags.number("batch_size").value_or(32);
  const double lr = flags.number("lr").value_or(0.1);
  train.set("batch-size", batch);
  note_idle_gpus(flags, train, batch);
  train.set("lr", lr * batch / reference_batch);
  train.set("lr-scale", "linear");
  train.set("warmup-from", lr);
  train.set("warmup-epochs", flags.boolean("warmup", false) ? 5 : 0);
  train.set("lr-schedule",
            "step:" + pairs(flags, "schedule", {30, 0.1, 60, 0.1, 80, 0.1}, 'x', ':'));
  train.set("momentum", flags.number("momentum").value_or(0.9));
  train.set("nesterov", flags.boolean("nesterov", false));
  train.set("weight-decay", flags.number("weight_decay").value_or(1e-4));
  train.set("seed", flags.text("seed").value_or("47"));
  train.set("epochs", flags.number("num_epochs").value_or(90));
  if (const auto steps = flags.number("num_iterations_per_training_epoch"); steps > 0)
    train.set("epoch-steps", *steps);
}

void translate_output(OldFlags& flags, Translation& train) {
  const std::filesystem::path folder = flags.text("checkpoint_dir").value_or("runs");
  const std::string prefix =
      folder.string() + (folder.has_filename() ? "/" : "") + flags.text("tag").value_or("");
  train.set("out", prefix + "run");
  train.set("sgp-log", prefix);
  train.set("resume", flags.boolean("resume", false));
  train.set("requeue", true);
  if (!flags.boolean("overwrite_checkpoints", true)) {
    train.set("checkpoint-every", "epoch");
    train.set("keep-checkpoints", 1'000'000);
  }
  train.set("log-every", flags.number("print_freq").value_or(10));
  train.set("untimed-steps", flags.number("num_itr_ignore").value_or(10));
  train.set("eval-every", flags.boolean("train_fast", false) ? 0 : 1);
}

}  // namespace

Translation translate_sgp(OldFlags& flags) {
  Translation train;
  train.set("model", "resnet50");
  train.set("zero-init-residual", true);
  train.set("data", flags.text("dataset_dir").value_or("imagenet"));
  train.set("loader-threads", flags.number("num_dataloader_workers").value_or(10));
  translate_gossip(flags, train);
  translate_training(flags, train);
  translate_output(flags, train);
  // `restrict_mpi_if_asked` has already applied this flag.
  flags.choice("network_interface_type", "infiniband", {{"infiniband", ""}, {"ethernet", ""}});
  flags.ignore({"verbose", "checkpoint_all", "backend", "master_port", "no_cuda_streams",
                "shared_fpath", "bs_fpath"});
  return train;
}

}  // namespace gossip::app
