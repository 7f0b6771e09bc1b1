#include "bench/benchmarks.hpp"
#include "bench/workload.hpp"
#include "core/vector_kernels.hpp"
#include "system/job.hpp"

#include <CLI/CLI.hpp>

namespace {

using namespace gossip;
using Names = std::vector<std::string>;

struct Invocation {
  bench::Benchmark* run = nullptr;
  bool json = false;
  bool json_lines = false;
  bench::Request request;
  std::optional<std::int64_t> workers;
  std::string instruction_set;
  std::string help;
};

Invocation parse(int argc, char** argv) {
  Invocation invocation;
  bench::Request& request = invocation.request;
  CLI::App parser("Benchmarks of libgossip. Run them under mpirun.", "gossip-bench");
  parser.require_subcommand(1);
  const auto add = [&](const char* name, const char* summary, auto* run,
                       const Names& default_models, const Names& default_methods) {
    CLI::App* command = parser.add_subcommand(name, summary);
    command->add_option("--model", request.models,
                        "Model shape: resnet20, resnet50, gpt2 or flat:ELEMENTS[:TENSORS]");
    command->add_option("--method", request.methods,
                        "Methods to time, each ALGORITHM or ALGORITHM/COMPRESSOR");
    command->add_option("--steps", request.steps, "Number of timed steps")
        ->check(CLI::Range(1, 1'000'000));
    command
        ->add_option("--workers", invocation.workers,
                     "Number of workers to simulate, without mpirun")
        ->check(CLI::Range(1, max_workers));
    command->add_option("--device", request.device, "Device: auto, cpu or cuda");
    command->add_option("--gradients", request.gradients, "Distribution of the gradients")
        ->check(CLI::IsMember({"heavy-tailed", "equal", "jumping"}));
    command->add_option("--threads", request.threads, "CPU threads per worker")
        ->check(CLI::Range(1, max_threads));
    command->add_flag("!--no-blocking", request.with_blocking,
                      "Leave out the blocking form of each step");
    command->add_option(
        "--instruction-set", invocation.instruction_set,
        "Instruction set of the CPU kernels, such as AVX2; the default is the best");
    CLI::Option* json = command->add_flag("--json", invocation.json, "Print JSON");
    command
        ->add_flag("--json-lines", invocation.json_lines,
                   "Print each row as JSON when it is measured")
        ->excludes(json);
    command->callback([&invocation, run, default_models, default_methods] {
      invocation.run = run;
      if (invocation.request.models.empty()) invocation.request.models = default_models;
      if (invocation.request.methods.empty()) invocation.request.methods = default_methods;
    });
  };
  add("step", "Time one optimizer step, relative to a local SGD step", bench::step_benchmark,
      {"resnet20", "resnet50"},
      {"allreduce", "sgp", "sgp/fp16", "choco/none", "choco/topk:0.01", "choco/randk:0.01",
       "choco/sign", "choco/qsgd:4", "choco/rotated-sign", "choco/int2", "choco/int4", "choco/int8",
       "sgp/int8"});
  add("device-step",
      "Measure the device time of an overlapped step, without transfers or host work",
      bench::device_step_benchmark, {"resnet50"},
      {"choco/topk:0.01", "choco/sign", "choco/qsgd:4", "choco/rotated-sign", "choco/int2",
       "choco/int4", "sgp"});
  add("kernels", "Measure each kernel's bandwidth, relative to a memory copy",
      bench::kernels_benchmark, {"resnet50"}, {});
  add("overlap", "Compare blocking and overlapped steps when compute takes as long as the transfer",
      bench::overlap_benchmark, {"resnet20"}, {"sgp"});
  add("threads", "Compare a step on several threads (2 by default) with one on a single thread",
      bench::threads_benchmark, {"resnet50", "flat:25557032"},
      {"sgp", "choco/topk:0.01", "choco/randk:0.01", "choco/sign", "choco/qsgd:4", "choco/int4"});
  add("scaling", "Measure time and memory per parameter, relative to the first model",
      bench::scaling_benchmark, {"resnet50", "flat:25557032:10000", "flat:255570320:161"},
      {"sgp", "choco/topk:0.01", "choco/sign"});
  add("memory", "Measure the peak memory with AdamW, beside the figures that the library states",
      bench::memory_benchmark, {"gpt2"},
      {"allreduce", "sgp", "sgp/fp16", "choco/int4", "choco/sign", "choco/topk:0.01", "outer/int4",
       "dpsgd", "dcd/int8", "ecd/int8", "deep-squeeze/sign", "ef-allreduce/sign", "dgc/topk:0.01",
       "adpsgd", "d2", "gradient-tracking", "relay-sum", "motef/int4"});

  try {
    parser.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    invocation.run = nullptr;
    invocation.help = parser.help();
  } catch (const CLI::ParseError& error) {
    throw InputError(error.what() + std::string("; 'gossip-bench --help' lists the benchmarks"));
  }
  return invocation;
}

}  // namespace

int main(int argc, char** argv) {
  return app::Job::main("gossip-bench", [&](app::Job& job) {
    const auto asks_for_help = [](std::string_view word) {
      return word == "--help" || word == "-h";
    };
    if (std::none_of(argv + 1, argv + argc, asks_for_help)) {
      job.join_ranks();
    } else if (app::is_nonzero_rank()) {
      return;
    }
    Invocation invocation;
    int workers = 1;
    job.propagate_errors([&] {
      invocation = parse(argc, argv);
      if (!invocation.instruction_set.empty())
        simd::use_instruction_set(invocation.instruction_set);
      choose_device(invocation.request.device, 0);
      workers = job.count_workers(invocation.workers);
      for (const std::string& model : invocation.request.models) bench::tensor_sizes(model);
      for (const std::string& method : invocation.request.methods) {
        check_options(invocation.request.options_for(method), workers);
      }
    });
    if (invocation.run == nullptr) return job.print(invocation.help);
    job.run(workers, [&](Communicator world) {
      using enum bench::Table::Style;
      const auto style = invocation.json ? json : invocation.json_lines ? json_lines : text;
      bench::Table table(world.rank() > 0 ? silent : style);
      invocation.run(world, invocation.request, table);
      table.finish();
    });
  });
}
