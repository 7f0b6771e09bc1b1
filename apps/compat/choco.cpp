// The flags of ChocoSGD's run.py and main.py.
#include "compat/old_flags.hpp"

#include <gossip/text.hpp>

#include <fmt/ranges.h>

#include <filesystem>

namespace gossip::app {
namespace {

void translate_model(OldFlags& flags, Translation& train) {
  const std::string lstm = fmt::format(
      "lstm:{}:layers={}:bptt={}", flags.number("rnn_n_hidden").value_or(200),
      flags.number("rnn_n_layers").value_or(2), flags.number("rnn_bptt_len").value_or(35));
  const bool tied = flags.boolean("rnn_tie_weights", true);
  const double clip = flags.number("rnn_clip").value_or(0.25);
  const double dropout = flags.number("drop_rate").value_or(0);
  flags.require("rnn_use_pretrained_emb", "False");
  const std::string model = flags.choice("arch", "resnet20",
                                         {{"resnet18", "resnet18"},
                                          {"resnet20", "resnet20"},
                                          {"resnet32", "resnet32"},
                                          {"resnet50", "resnet50"},
                                          {"resnet56", "resnet56"},
                                          {"rnn_lm", lstm}});
  if (model != lstm && dropout != 0)
    OldFlags::refuse("drop_rate", "is supported for rnn_lm only; drop it");
  train.set("model", model == lstm
                         ? fmt::format("{}:dropout={}{}", lstm, dropout, tied ? "" : ":untied")
                         : model);
  if (model == lstm) train.set("clip-norm", clip);

  train.set("data", flags.choice("data", "cifar10",
                                 {{"cifar10", "cifar10"},
                                  {"cifar100", "cifar100"},
                                  {"imagenet", "imagenet"},
                                  {"mnist", "mnist"},
                                  {"wikitext2", "wikitext2"},
                                  {"ptb", "ptb"}}));
  train.set("data-dir", flags.text("data_dir").value_or("data"));
  train.set("loader-threads", flags.number("num_workers").value_or(4));
  const char* const random = flags.boolean("reshuffle_per_epoch", false) ? "iid" : "fixed";
  train.set("partition",
            flags.choice("partition_data", "random", {{"random", random}, {"sorted", "sorted"}}));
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

void translate_gossip(OldFlags& flags, Translation& train) {
  const std::string topology = flags.choice("graph_topology", "complete",
                                            {{"complete", "complete"},
                                             {"ring", "ring"},
                                             {"torus", "torus"},
                                             {"expander", "expander"},
                                             {"margulis_expander", "margulis"},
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
  train.set("mixing", topology == "margulis" || topology == "social" ? "local-degree" : "auto");
  train.set("overlap", algorithm == "choco");
  train.set("copies", "zero");
  train.set("consensus-stepsize", flags.number("consensus_stepsize").value_or(0.9));
  train.set("local-steps", flags.number("local_step").value_or(1));
  if (const auto workers = flags.number("n_mpi_process")) train.set("workers", *workers);
  train.set("device", flags.boolean("on_cuda", true) ? "auto" : "cpu");
}

void translate_rates(OldFlags& flags, Translation& train) {
  const double batch = flags.number("batch_size").value_or(256);
  const double lr = flags.number("lr").value_or(0.01);
  train.set("batch-size", batch);
  train.set("lr", lr * batch / flags.number("base_batch_size").value_or(batch));
  const std::string factor = flags.text("lr_scaleup_factor").value_or("graph");
  train.set("lr-scale", !flags.boolean("lr_scaleup", false) ? "none"
                        : factor == "graph"                 ? "degree"
                        : factor == "world"                 ? "linear"
                                                            : factor);
  const double warmup = flags.number("lr_warmup_epochs").value_or(5);
  train.set("warmup-epochs", flags.boolean("lr_warmup", false) ? warmup : 0);
  train.set("warmup-from", lr);
  flags.require("lr_schedule_scheme", "custom_multistep");
  const double decay = flags.number("lr_decay").value_or(10);
  const std::optional<std::vector<double>> epochs = flags.numbers("lr_change_epochs");
  train.set(
      "lr-schedule",
      epochs ? fmt::format("step:{}:factor={}", fmt::join(*epochs, ":"), 1 / decay) : "constant");
  train.set("momentum", flags.number("momentum_factor").value_or(0.9));
  train.set("nesterov", flags.boolean("use_nesterov", false));
  train.set("weight-decay", flags.number("weight_decay").value_or(5e-4));
  train.set("decay-norms", false);
}

void translate_run(OldFlags& flags, Translation& train) {
  const std::optional<double> steps = flags.number("num_iterations");
  if (!flags.choice("stop_criteria", "epoch", {{"epoch", ""}, {"iteration", "steps"}}).empty()) {
    if (!steps) OldFlags::refuse("stop_criteria", "iteration needs --num_iterations");
    train.set("steps", *steps);
  }
  train.set("epochs", flags.number("num_epochs").value_or(90));
  train.set("seed", flags.text("manual_seed").value_or("6"));
  const double every = flags.number("eval_freq").value_or(1);
  train.set("eval-every", flags.boolean("train_fast", false) ? 0 : every);
  train.set("log-every", flags.number("summary_freq").value_or(100));
  train.set("evaluate-train", flags.boolean("evaluate_avg", false));
  for (const char* always : {"evaluate_consensus", "avg_model"}) flags.boolean(always, true);

  const std::optional<std::string> folder = flags.text("checkpoint");
  const std::optional<std::string> name = flags.text("experiment");
  if (folder || name)
    train.set("out",
              (std::filesystem::path(folder.value_or("runs")) / name.value_or("run")).string());
  // It is a run's folder there, though scripts also say True.
  const std::string resumed = flags.text("resume").value_or("False");
  const auto says = [&](std::string_view word) { return lower_case(resumed) == word; };
  train.set("resume", !says("false"));
  if (!says("false") && !says("true")) train.set("out", resumed);
}

}  // namespace

Translation translate_choco(OldFlags& flags) {
  Translation train;
  translate_model(flags, train);
  translate_gossip(flags, train);
  translate_rates(flags, train);
  translate_run(flags, train);
  flags.require("n_sub_process", "1");
  flags.ignore({"world", "hostfile", "python_path", "mpi_path", "mpi_env", "backend", "use_ipc",
                "comm_device", "pin_memory", "track_time", "display_tracked_time", "work_dir"});
  return train;
}

}  // namespace gossip::app
