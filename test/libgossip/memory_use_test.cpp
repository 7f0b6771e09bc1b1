// The memory that the library states, against what it takes from an allocator.
#include "libgossip/engine/memory_use.hpp"

#include "libgossip/comm/schedule_cache.hpp"
#include "libgossip/config/config.hpp"
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

#include <mutex>

namespace gossip::test {
namespace {

/// Counts one worker's bytes. Another worker's thread may release them.
class CountingAllocator {
 public:
  [[nodiscard]] Allocator allocator() const {
    return [counts = counts_](Device device, std::size_t size, Stream /*stream*/) {
      const Buffer memory = Buffer::on(device, size);
      const std::scoped_lock lock(counts->mutex);
      counts->peak = std::max(counts->peak, counts->in_use += size);
      const auto release = [counts, memory](std::byte* /*bytes*/) {
        const std::scoped_lock held(counts->mutex);
        counts->in_use -= memory.size();
      };
      return Buffer({memory.data(), release}, size, device);
    };
  }

  void check_peak(std::size_t stated) const {
    const std::scoped_lock lock(counts_->mutex);
    const double ratio = static_cast<double>(counts_->peak) / static_cast<double>(stated);
    CHECK_MESSAGE(std::abs(ratio - 1) < 0.1, "allocated ", counts_->peak, ", stated ", stated);
  }

 private:
  struct Counts {
    std::mutex mutex;
    std::size_t in_use = 0;
    std::size_t peak = 0;
  };
  std::shared_ptr<Counts> counts_ = std::make_shared<Counts>();
};

void check_stated_memory(const Problem& problem, const Options& method, bool saves = false) {
  const ScratchFolder folder;
  simulate(problem.workers(), [&](const Communicator& world) {
    INFO(label(method), ", rank ", world.rank(), " of ", world.size());
    const CountingAllocator counter;
    Options options = method;
    options.allocator = counter.allocator();
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, model.parameters(), options);
    const MemoryUse stated = optimizer.resolved_options().memory;
    for (int step = 0; step < std::max(3, options.local_steps * 2); ++step) model.step(optimizer);
    // An asynchronous worker may not have been asked for an exchange yet.
    if (options.algorithm == "adpsgd") optimizer.join();
    counter.check_peak(options.broadcast_parameters ? stated.stepping : stated.restarting);
    if (!options.broadcast_parameters) return;
    static_cast<void>(optimizer.averaged());
    if (saves) optimizer.save(folder.path());
    counter.check_peak(stated.averaging);
  });
}

}  // namespace

TEST_CASE("every method takes the memory that it states") {
  const std::size_t stride = is_full_run() || !default_device.is_cuda() ? 1 : 7;
  for (const int workers : {1, 4}) {
    const Problem problem = Problem::random({3000, 64, 3500, 2000}, workers);
    const std::vector<Options> all = every_method(workers);
    for (std::size_t i = 0; i < all.size(); i += stride) check_stated_memory(problem, all[i]);
  }
}

TEST_CASE("the stated memory covers the rings' average, and a checkpoint") {
  const Problem problem = Problem::random({40'000, 30'000}, 4);
  check_stated_memory(problem, {.compressor = "int4", .consensus_stepsize = 0.5}, /*saves=*/true);
  check_stated_memory(problem, {.algorithm = "allreduce"}, /*saves=*/true);
}

TEST_CASE("the stated memory covers the uncompressed rounds of a restart") {
  const Problem problem = Problem::random({3000, 5000}, 4, /*distinct_starts=*/true);
  for (const auto& [algorithm, topology] : {std::pair{"choco", "exponential"},
                                            {"choco", "ring"},
                                            {"dcd", "ring"},
                                            {"ecd", "ring"},
                                            {"motef", "ring"}}) {
    check_stated_memory(problem, {.algorithm = algorithm,
                                  .topology = topology,
                                  .compressor = "int4",
                                  .consensus_stepsize = 0.1,
                                  .broadcast_parameters = false});
  }
}

TEST_CASE("describe() states the memory, with the masters of 16-bit weights") {
  simulate(2, [](const Communicator& world) {
    const CountingAllocator counter;
    const Buffer weights = Buffer::on(default_device, 2 * 8192);
    Parameter tensor{"w", {}};
    tensor.half_value = {DataType::bfloat16, weights.data(), 8192, default_device};
    Optimizer optimizer(world, {tensor}, {.allocator = counter.allocator()});
    optimizer.step();
    // A copy takes 32 KiB. There are the master, the momentum, and a message in each direction.
    counter.check_peak(128 * 1024);
    CHECK(optimizer.describe().find("128.0 KiB to step, 160.0 KiB to evaluate or save") !=
          std::string::npos);
  });
}

TEST_CASE("a job is refused only if it cannot step, and is warned if it may not evaluate") {
  simulate(2, [](Communicator world) {
    const auto backend = make_cpu_backend(Layout({8}));
    const std::size_t share = backend->memory_share(world.local_size());
    ScheduleCache schedules;
    Plan plan = make_plan({}, Role::optimizer, world.rank(), world.size(), schedules);

    plan.memory = {.stepping = share, .averaging = share, .restarting = share};
    warn_of_memory(plan, share);
    CHECK(plan.warnings.empty());
    plan.memory.averaging = 2 * share;
    require_memory(world, plan, *backend);
    warn_of_memory(plan, share);
    CHECK((plan.warnings.size() == 1 && plan.warnings[0].starts_with("a worker takes")));

    // The hub of a star may take what the others leave.
    plan.memory.stepping = world.rank() == 0 ? share + 100 : share - 100;
    require_memory(world, plan, *backend);
    ++plan.memory.stepping;
    check_refusal("is available per worker", [&] { require_memory(world, plan, *backend); });
  });
}

}  // namespace gossip::test
