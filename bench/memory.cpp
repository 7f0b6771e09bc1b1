// Measures how far each method raises a rank's peak resident memory, beside what the library says.
#include "bench/benchmarks.hpp"
#include "bench/process_memory.hpp"
#include "bench/workload.hpp"

#include <malloc.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace gossip::bench {
namespace {

constexpr double mebibyte = 1 << 20;

/// Linux's high-water mark of this process's resident memory, counted from the construction on.
class PeakMemory {
 public:
  PeakMemory() {
    malloc_trim(0);  // Memory that was freed but is still resident would be reused unseen.
    if (!(std::ofstream("/proc/self/clear_refs") << "5" << std::flush))
      throw InputError("cannot reset the peak memory through /proc/self/clear_refs; run on Linux");
    start_ = high_water_mark();
  }

  [[nodiscard]] double growth() const { return high_water_mark() - start_; }

 private:
  /// Shared memory is resident in each of its readers, but exists only once.
  static double high_water_mark() {
    return process_bytes("status", "VmHWM") - process_bytes("status", "RssShmem") +
           share_of_shared_memory();
  }

  double start_ = 0;
};

/// A folder for the checkpoints, which rank 0 names and removes.
class TemporaryFolder {
 public:
  explicit TemporaryFolder(Communicator& world) : is_owner_(world.rank() == 0) {
    // The temporary folder is often in memory, so the working directory is used.
    world.propagate_errors([&] {
      if (is_owner_ && mkdtemp(path_.data()) == nullptr)
        throw InputError("cannot make a folder for checkpoints here; run in a writable directory");
    });
    world.broadcast(path_);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder() {
    if (std::error_code ignored; is_owner_) std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  bool is_owner_;
  std::string path_ = "gossip-bench-XXXXXX";
};

void require_own_processes(Communicator& world, const Request& request) {
  world.propagate_errors([&] {
    if (request.device_of(world).is_cuda())
      throw InputError("the memory benchmark measures host memory; pass --device cpu");
  });
  if (world.size() == 1 || world.transport() != "simulated") return;
  throw InputError("simulated workers share one process's memory; start the ranks with mpirun",
                   Error::Scope::all_workers);
}

}  // namespace

void memory_benchmark(Communicator& world, const Request& request, Table& table) {
  require_own_processes(world, request);
  for (const std::string& model : request.models) {
    Workload workload(tensor_sizes(model), world.rank(), Device::cpu(), request.gradients);
    table.begin_section({{"model", model},
                         {"parameters", workload.elements()},
                         {"workers", static_cast<std::uint64_t>(world.size())}});
    for (const std::string& method : request.methods) {
      Options options = request.options_for(method);
      // This is the only algorithm that does not take Adam.
      if (options.algorithm != "dgc") options.local_optimizer = "adamw";
      options.lr = 1e-4;
      workload.reset();
      const TemporaryFolder folder(world);

      const PeakMemory peak;
      Optimizer optimizer(world, workload.parameters(), options);
      // Messages get their memory in the first rounds, so the steps cover a period at least.
      Stopwatch watch(world);
      watch.time(std::max(request.steps_or(2), options.local_steps),
                 [&] { workload.step(optimizer); });
      const double stepping = peak.growth();
      static_cast<void>(optimizer.averaged());
      optimizer.save(folder.path());
      const double averaging = peak.growth();

      const auto largest = [&](auto bytes) {
        return world.all_reduce(static_cast<double>(bytes), Reduction::max) / mebibyte;
      };
      const MemoryUse stated = optimizer.resolved_options().memory;
      table.add({{"method", method}}, watch.result(),
                {{"step_mib", largest(stepping)},
                 {"stated_step_mib", largest(stated.stepping)},
                 {"peak_mib", largest(averaging)},
                 {"stated_peak_mib", largest(stated.averaging)}});
    }
  }
}

}  // namespace gossip::bench
