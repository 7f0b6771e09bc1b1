// This file runs on the CPU and in the GPU suite.
#include "examples/plugin/rank_one.hpp"
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

#include <mutex>
#include <set>

namespace gossip::test {
namespace {

using Extents = std::vector<std::int64_t>;

/// Sends the values unchanged. Its state counts its calls, and it records what it was given.
class Recorder final : public TensorCompressor {
 public:
  [[nodiscard]] std::string name() const override { return "recorder"; }
  [[nodiscard]] Traits traits() const override { return {Loss::rounding, /*fixed_size=*/true}; }
  [[nodiscard]] std::size_t state_size(Shape /*shape*/) const override { return 1; }
  [[nodiscard]] std::size_t max_message_bytes(Shape shape) const override {
    return std::accumulate(shape.begin(), shape.end(), sizeof(float), std::multiplies());
  }
  [[nodiscard]] std::size_t compress(Shape shape, std::span<const float> values,
                                     std::span<float> state, std::span<std::byte> message,
                                     const MessageOrigin& origin) const override {
    const std::lock_guard lock(mutex_);
    shapes.emplace(origin.tensor, Extents(shape.begin(), shape.end()));
    counts.emplace(origin.round, ++state[0]);
    seeds.insert(origin.seed);
    std::ranges::copy(std::as_bytes(values), message.begin());
    return values.size_bytes();
  }
  void decompress_add(Shape /*shape*/, std::span<const std::byte> message, float scale,
                      std::span<float> target, const MessageOrigin& origin) const override {
    make_compressor("none")->decode_add(message, scale, target, origin);
  }

  mutable std::set<std::pair<std::size_t, Extents>> shapes;
  /// Each entry is a round, and the number of calls that the state had counted by then.
  mutable std::set<std::pair<std::int64_t, float>> counts;
  mutable std::set<std::uint64_t> seeds;

 private:
  mutable std::mutex mutex_;
};

/// Is exact in value, but adds a mask that depends on the round, which the receiver removes.
class Masked final : public Compressor {
 public:
  [[nodiscard]] std::string name() const override { return "masked"; }
  [[nodiscard]] Traits traits() const override { return {Loss::rounding, /*fixed_size=*/true}; }
  [[nodiscard]] std::size_t max_bytes(std::size_t elements) const override { return 4 * elements; }
  [[nodiscard]] std::size_t encode(std::span<const float> values, std::span<std::byte> message,
                                   const MessageOrigin& origin) const override {
    std::ranges::copy(masked(std::as_bytes(values), origin), message.begin());
    return values.size_bytes();
  }
  void decode_add(std::span<const std::byte> message, float scale, std::span<float> target,
                  const MessageOrigin& origin) const override {
    make_compressor("none")->decode_add(masked(message, origin), scale, target, origin);
  }

 private:
  static std::vector<std::byte> masked(std::span<const std::byte> bytes,
                                       const MessageOrigin& origin) {
    std::vector<std::byte> result(bytes.begin(), bytes.end());
    for (std::byte& each : result) each ^= static_cast<std::byte>(origin.round + 1);
    return result;
  }
};

/// Returns a channels-last kernel, an empty tensor, a matrix and a vector.
std::vector<Parameter> with_shapes(const QuadraticModel& model) {
  std::vector<Parameter> tensors = model.parameters();
  tensors[0].shape = {4, 5, 2, 3};
  tensors[0].strides = {30, 1, 15, 5};
  tensors[2].shape = {10, 7};
  return tensors;
}

Problem shaped_problem(int workers) { return Problem::random({120, 0, 70, 6}, workers); }

}  // namespace

TEST_CASE("a compressor sees shapes, and has state for each worker, tensor and vector") {
  const Problem problem = shaped_problem(3);
  const auto recorder = std::make_shared<Recorder>();
  simulate(3, [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer optimizer(world, with_shapes(model),
                        {.algorithm = "gradient-tracking", .compressor = recorder, .buckets = 2});
    for (int step = 0; step < 3; ++step) model.step(optimizer);
    optimizer.reset_state();
    model.step(optimizer);
  });
  CHECK(recorder->shapes == decltype(recorder->shapes){{0, {4, 2, 3, 5}}, {2, {10, 7}}, {3, {6}}});
  CHECK(recorder->counts == decltype(recorder->counts){{0, 1}, {1, 2}, {2, 3}});
  CHECK(recorder->seeds.size() == 2);
  check_refusal("whole tensors",
                [&] { check_options({.compressor = recorder, .group_size = 2}, 4); });
}

TEST_CASE("a compressor's state is saved, so a run resumes bitwise") {
  const Problem problem = shaped_problem(4);
  for (const char* algorithm : {"choco", "motef", "ef-allreduce"}) {
    INFO(std::string(algorithm));
    const Options options{.algorithm = algorithm,
                          .topology = "ring",
                          .compressor = std::make_shared<RankOne>(),
                          .momentum = std::string(algorithm) == "motef" ? 0 : 0.9,
                          .buckets = 2};
    const ScratchFolder folder;
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, with_shapes(model), options);
      CHECK(optimizer.resolved_options().warnings.empty());
      for (int step = 0; step < 6; ++step) {
        if (step == 3) optimizer.save(folder.path());
        model.step(optimizer);
      }
      const Floats expected = model.z();
      CHECK(optimizer.load(folder.path()).value_or(LoadResult()).exact);
      for (int step = 3; step < 6; ++step) model.step(optimizer);
      CHECK(same_bits(model.z(), expected));
    });
  }
}

TEST_CASE("the example's warm start converges to the best approximation of rank one") {
  // The matrix is 3 a bᵀ + 2 c dᵀ, where a is orthogonal to c, and b to d.
  Floats values(70);
  Floats best(70);
  for (std::size_t i = 0; i < values.size(); ++i) {
    const std::size_t row = i / 7;
    const std::size_t column = i % 7;
    best[i] = column < 4 ? 3 : 0;
    values[i] = column < 4 ? 3 : row % 2 == 0 ? 2 : -2;
  }
  const Extents shape{10, 7};
  const RankOne compressor;
  Floats state(compressor.state_size(shape));
  std::vector<std::byte> message(compressor.max_message_bytes(shape));
  for (int i = 0; i < 30; ++i) CHECK(compressor.compress(shape, values, state, message, {}) == 68);
  Floats decoded(values.size());
  compressor.decompress_add(shape, message, 1, decoded, {});
  CHECK(largest_difference(decoded, best) < 1e-4);
}

TEST_CASE("a message is decoded with its own round, although the next one reuses its memory") {
  const Problem problem = Problem::random({40}, 4);
  CHECK(largest_gap(run_simulated(problem, {.compressor = std::make_shared<Masked>()}, 6),
                    run_simulated(problem, {}, 6)) < 1e-6);
}

}  // namespace gossip::test
