// Translates the flags of ChocoSGD's run.py and main.py.
#include "compat/old_flags.hpp"

#include <gossip/launcher.hpp>
#include <gossip/topology.hpp>
#include <gossip/util/text.hpp>

#include <fmt/ranges.h>

#include <cmath>
#include <filesystem>

namespace gossip::app {
namespace {

/// The data set decides between ChocoSGD's two families of ResNets.
std::string resnet_for(OldFlags& flags, const std::string& arch, const std::string& data) {
  const std::int64_t depth =
      arch.starts_with("resnet") ? parse_integer(arch.substr(6)).value_or(0) : 0;
  const bool is_large = depth == 18 || depth == 50;
  const bool is_small = depth == 20 || depth == 32 || depth == 56;
  if (data.starts_with("cifar") && depth >= 8 && depth % 6 == 2) {
    constexpr int first_with_bottlenecks = 44;
    if (depth >= first_with_bottlenecks) return fmt::format("small-resnet:{}:bottleneck", depth);
    return is_small ? arch : fmt::format("small-resnet:{}", depth);
  }
  if (!is_large && !is_small) {
    OldFlags::refuse("arch", arch +
                                 " is not supported; choose rnn_lm, resnet18 or resnet50 for "
                                 "ImageNet, or a resnet of depth 6n + 2 for CIFAR");
  }
  if (!is_large || data != "imagenet")
    flags.note(
        fmt::format("ChocoSGD has no {0} for {1}; this is the {0} of 'gossip train'", arch, data));
  return arch;
}

void translate_lstm(OldFlags& flags, Translation& train) {
  train.set("model", fmt::format("lstm:{}:layers={}:bptt={}:dropout={}{}",
                                 flags.number("rnn_n_hidden").value_or(200),
                                 flags.number("rnn_n_layers").value_or(2),
                                 flags.number("rnn_bptt_len").value_or(35),
                                 flags.number("drop_rate").value_or(0),
                                 flags.boolean("rnn_tie_weights", true) ? "" : ":untied"));
  train.set("clip-norm", flags.number("rnn_clip").value_or(0.25));
  if (!flags.has("rnn_use_pretrained_emb"))
    flags.note("the embeddings start at random, where ChocoSGD's default is GloVe");
  flags.require_false("rnn_use_pretrained_emb");
  flags.require_false("rnn_weight_norm");
}

void translate_model(OldFlags& flags, Translation& train) {
  const std::string data = flags.choice("data", "cifar10",
                                        {{"cifar10", "cifar10"},
                                         {"cifar100", "cifar100"},
                                         {"imagenet", "imagenet"},
                                         {"mnist", "mnist"},
                                         {"wikitext2", "wikitext2"},
                                         {"ptb", "ptb"}});
  const std::string arch = flags.text("arch").value_or("resnet20");
  if (arch == "rnn_lm") {
    translate_lstm(flags, train);
  } else {
    train.set("model", resnet_for(flags, arch, data));
    flags.ignore({"rnn_n_hidden", "rnn_n_layers", "rnn_bptt_len", "drop_rate", "rnn_tie_weights",
                  "rnn_clip", "rnn_use_pretrained_emb", "rnn_weight_norm"});
  }

  train.set("data", data);
  train.set("data-dir", flags.text("data_dir").value_or("data"));
  train.set("loader-threads", flags.number("num_workers").value_or(4));
  if (flags.boolean("use_lmdb_data", false))
    flags.note("LMDB is not read; --data_dir must hold the images in folders");
  const char* const random = flags.boolean("reshuffle_per_epoch", false) ? "iid" : "fixed";
  // Without a partition, each of ChocoSGD's workers draws from all the samples.
  const std::string partition = flags.choice(
      "partition_data", "None", {{"None", "iid"}, {"random", random}, {"sorted", "sorted"}});
  train.set("partition", arch == "rnn_lm" && partition == "iid" ? random : partition);
}

std::string compressor_of(OldFlags& flags) {
  const std::optional<double> dropped = flags.number("compress_ratio");
  const std::optional<double> level = flags.number("quantize_level");
  const bool biased = flags.boolean("is_biased", false);
  std::string kind = flags.choice("comm_op", "none",
                                  {{"none", "none"},
                                   {"compress_top_k", "topk"},
                                   {"compress_random_k", "randk"},
                                   {"quantize_qsgd", "qsgd"},
                                   {"sign", "sign"}});
  if (kind == "none" || kind == "sign") return kind;
  if (kind == "qsgd") {
    if (!level) OldFlags::refuse("comm_op", "quantize_qsgd needs --quantize_level");
    return *level == 32 ? "none" : fmt::format("qsgd:{}{}", *level + 1, biased ? "" : ":unbiased");
  }
  if (!dropped) OldFlags::refuse("comm_op", "needs --compress_ratio, the fraction that is dropped");
  return fmt::format("{}:{:.12g}", kind, 1 - *dropped);
}

/// ChocoSGD gives each neighbour 1/5 on a torus, and 1/3 on its expander, even where two
/// neighbours coincide. Its weights then sum to less than 1.
bool loses_weight(const std::string& topology, std::int64_t workers) {
  for (std::int64_t i = 2; i < workers; ++i) {
    if (topology == "torus" && i > 2 && i * i <= workers && workers % i == 0) return false;
    if (topology == "expander:loops" && i * (i + 1) % workers == 1) return true;
  }
  return topology == "torus";
}

void translate_dgc(OldFlags& flags) {
  flags.require("compress_warmup_epochs", "0");
  flags.require_false("clip_grad");
  if (!flags.boolean("mask_momentum", false))
    flags.note("dgc always masks the momentum here, as with --mask_momentum True");
}

void translate_gossip(OldFlags& flags, Translation& train, std::int64_t workers) {
  const std::string topology = flags.choice("graph_topology", "complete",
                                            {{"complete", "complete"},
                                             {"ring", "ring"},
                                             {"torus", "torus"},
                                             {"expander", "expander:loops"},
                                             {"margulis_expander", "margulis:loops"},
                                             {"social", "social"}});
  const std::string algorithm =
      flags.choice("optimizer", "sgd",
                   {{"sgd", topology == "complete" ? "allreduce" : "dpsgd"},
                    {"parallel_choco", "choco"},
                    {"parallel_choco_v", "choco"},
                    {"dcd_psgd", "dcd"},
                    {"ecd_psgd", "ecd"},
                    {"deep_squeeze", "deep-squeeze"},
                    {"dgc", "dgc"},
                    {"ef_sign_sgd", "ef-allreduce"}});
  const std::string compressor = compressor_of(flags);
  const bool is_plain = algorithm == "allreduce" || algorithm == "dpsgd";
  train.set("algorithm", algorithm);
  train.set("compressor", is_plain ? "none" : algorithm == "ef-allreduce" ? "sign" : compressor);
  train.set("topology", topology);
  train.set("mixing", topology == "social" ? "local-degree" : "auto");
  if (workers > 1 && workers <= max_workers && loses_weight(topology, workers)) {
    flags.note(fmt::format(
        "with {} workers ChocoSGD's weights on this graph sum to less than 1; here they sum to 1",
        workers));
  }
  train.set("overlap", algorithm == "choco");
  train.set("copies", "zero");
  train.set("consensus-stepsize", flags.number("consensus_stepsize").value_or(0.9));
  if (algorithm == "dgc") {
    translate_dgc(flags);
  } else {
    flags.ignore({"compress_warmup_epochs", "clip_grad", "mask_momentum"});
  }
  train.set("device", flags.boolean("on_cuda", true) ? "auto" : "cpu");
}

/// Returns the total batch size per worker.
double translate_batch(OldFlags& flags, Translation& train) {
  const double batch = flags.number("batch_size").value_or(256);
  const double gpus = flags.number("n_sub_process").value_or(1);
  train.set("batch-size", batch);
  train.set("accumulate", gpus);
  if (gpus > 1) {
    flags.note(
        fmt::format("a worker uses one GPU here, and accumulates the gradients of its {0} batches; "
                    "--group-size {0} of 'gossip train' makes {0} ranks one worker",
                    gpus));
  }
  return batch * gpus;
}

/// Later versions of ChocoSGD renamed the schedule's flags. They also multiply by --lr_decay where
/// earlier ones divide, and scale by the number of workers unless told otherwise.
void translate_learning_rate(OldFlags& flags, Translation& train, double batch) {
  const bool is_later =
      flags.has("lr_scheduler") || flags.has("lr_milestones") || flags.has("lr_scaleup_init_lr");
  const double lr = flags.number("lr").value_or(0.01);
  train.set("lr", lr * batch / flags.number("base_batch_size").value_or(batch));
  flags.require("lr_scaleup_type", "linear");
  const std::string factor = flags.text("lr_scaleup_factor").value_or(is_later ? "world" : "graph");
  train.set("lr-scale", !flags.boolean("lr_scaleup", false) ? "none"
                        : factor == "graph"                 ? "degree"
                        : factor == "world"                 ? "linear"
                                                            : factor);

  const bool warms_up = flags.boolean("lr_warmup", false);
  const std::optional<double> warmup = flags.number("lr_warmup_epochs");
  if (warms_up && is_later && !warmup) OldFlags::refuse("lr_warmup", "needs --lr_warmup_epochs");
  train.set("warmup-epochs", warms_up ? warmup.value_or(5) : 0);
  train.set("warmup-from", flags.number("lr_scaleup_init_lr").value_or(lr));

  flags.require("lr_schedule_scheme", "custom_multistep");
  flags.require("lr_scheduler", "MultiStepLR");
  const double decay = flags.number("lr_decay").value_or(is_later ? 0.1 : 10);
  const auto milestones = flags.numbers("lr_milestones");
  const auto changes = flags.numbers("lr_change_epochs");
  if (is_later && changes)
    OldFlags::refuse(
        "lr_change_epochs",
        "belongs to an earlier version of ChocoSGD than the other flags; use --lr_milestones");
  const auto& epochs = is_later ? milestones : changes;
  train.set("lr-schedule", epochs ? fmt::format("step:{}:factor={}", fmt::join(*epochs, ":"),
                                                is_later ? decay : 1 / decay)
                                  : "constant");
}

void translate_optimizer(OldFlags& flags, Translation& train) {
  train.set("momentum", flags.number("momentum_factor").value_or(0.9));
  train.set("nesterov", flags.boolean("use_nesterov", false));
  train.set("weight-decay", flags.number("weight_decay").value_or(5e-4));
  train.set("decay-norms", false);
}

void translate_run(OldFlags& flags, Translation& train, std::int64_t workers) {
  // ChocoSGD counts the iterations of all workers together.
  const double iterations = flags.number("num_iterations").value_or(32000);
  if (!flags.choice("stop_criteria", "epoch", {{"epoch", ""}, {"iteration", "steps"}}).empty())
    train.set("steps", std::floor(iterations / static_cast<double>(workers)));
  train.set("epochs", flags.number("num_epochs").value_or(90));
  train.set("seed", flags.text("manual_seed").value_or("6"));
  train.set("log-every", flags.number("summary_freq").value_or(100));
  train.set("evaluate-train", flags.boolean("evaluate_avg", false));
  for (const char* always : {"evaluate_consensus", "avg_model"}) flags.boolean(always, true);
  if (flags.boolean("save_all_models", false)) {
    train.set("checkpoint-every", "epoch");
    train.set("keep-checkpoints", 1'000'000);
  }
}

void translate_folder(OldFlags& flags, Translation& train) {
  const std::optional<std::string> folder = flags.text("checkpoint");
  const std::optional<std::string> name = flags.text("experiment");
  const std::optional<std::string> stamp = flags.text("timestamp");
  if (folder || name || stamp) {
    const std::string path = std::filesystem::path(folder.value_or("runs")) / name.value_or("run");
    train.set("out", stamp ? path + "-" + *stamp : path);
    train.avoids_earlier_runs = !stamp;
  }
  // In ChocoSGD the value is a run's folder, but scripts also pass True.
  const std::string resumed = flags.text("resume").value_or("False");
  const auto says = [&](std::string_view word) { return lower_case(resumed) == word; };
  train.set("resume", !says("false"));
  if (!says("false") && !says("true")) train.set("out", resumed);
}

}  // namespace

Translation translate_choco(OldFlags& flags) {
  Translation train;
  const std::optional<std::string> processes = flags.text("n_mpi_process");
  if (processes) train.set("workers", *processes);
  // An invalid count is rejected later, as the value of --workers.
  const std::int64_t workers =
      std::max<std::int64_t>(1, processes ? parse_integer(*processes).value_or(1)
                                          : find_launcher().value_or(Launcher()).ranks);
  translate_model(flags, train);
  translate_gossip(flags, train, workers);
  translate_learning_rate(flags, train, translate_batch(flags, train));
  translate_optimizer(flags, train);
  translate_run(flags, train, workers);
  translate_folder(flags, train);
  flags.require_false("evaluate");
  // These flags configure ChocoSGD's launcher and timers.
  flags.ignore({"world", "hostfile", "python_path", "mpi_path", "mpi_env", "backend", "use_ipc",
                "comm_device", "pin_memory", "work_dir", "remote_exec", "clean_python",
                "local_rank", "user", "project", "track_time", "track_detailed_time",
                "display_tracked_time", "train_fast"});
  // ChocoSGD parses these flags, but none of the supported models and optimizers uses them.
  flags.ignore({"local_step", "turn_on_local_step_from", "local_adam_memory_treatment", "eval_freq",
                "adam_beta_1", "adam_beta_2", "adam_eps", "majority_vote", "compress_warmup_values",
                "clip_grad_val", "densenet_growth_rate", "densenet_bc_mode", "densenet_compression",
                "wideresnet_widen_factor"});
  return train;
}

}  // namespace gossip::app
