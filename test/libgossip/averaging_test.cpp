// The average of a model that is large enough for the rings.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

#include <numeric>

namespace gossip::test {
namespace {

Problem problem_for_rings(int workers) {
  const auto large = static_cast<std::size_t>(workers) << 14;
  return Problem::random({7, 0, large, 130}, workers, /*distinct_starts=*/true);
}

std::vector<double> mean_of_starts(const Problem& problem, const std::vector<int>& workers) {
  std::vector<double> mean(problem.start[0].size());
  for (const int worker : workers) {
    for (std::size_t i = 0; i < mean.size(); ++i)
      mean[i] += problem.start[worker][i] / static_cast<double>(workers.size());
  }
  return mean;
}

}  // namespace

TEST_CASE("all ranks get one average, for which each sends 2(n-1)/n models") {
  for (const int workers : {2, 3, 4, 6, 8}) {
    INFO(workers, " workers");
    const Problem problem = problem_for_rings(workers);
    std::vector<int> all(workers);
    std::iota(all.begin(), all.end(), 0);
    std::vector<Floats> means(workers);
    simulate(workers, [&](Communicator world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(),
                          {.overlap = false, .broadcast_parameters = false});
      const std::uint64_t before = world.bits_sent();
      {
        const AveragedScope scope = optimizer.averaged();
        means[world.rank()] = model.z();
      }
      const auto models = static_cast<double>(world.bits_sent() - before) /
                          static_cast<double>(32 * model.z().size());
      CHECK(std::abs(models - 2.0 * (workers - 1) / workers) < 1e-3);
      CHECK(same_bits(model.z(), problem.start[world.rank()]));
      if (!std::has_single_bit(static_cast<unsigned>(workers))) return;

      Floats on_tree = model.z();
      for (float& value : on_tree) value /= static_cast<float>(workers);
      world.all_reduce(std::span(on_tree));
      CHECK(same_bits(means[world.rank()], on_tree));
    });
    CHECK(largest_difference(means[0], mean_of_starts(problem, all)) < 1e-6);
    for (const Floats& mean : means) CHECK(same_bits(mean, means[0]));
  }
}

TEST_CASE("an average on the rings changes no later result, and no step's bits") {
  const Problem problem = problem_for_rings(4);
  for (const Options& options :
       {Options{}, Options{.group_size = 2},
        Options{
            .algorithm = "allreduce", .local_steps = 3, .outer_optimizer = "nesterov:delay=2"}}) {
    INFO(label(options));
    simulate(4, [&](const Communicator& world) {
      const auto run = [&](bool evaluates) {
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(), options);
        std::vector<std::uint64_t> bits;
        for (int step = 0; step < 3; ++step) {
          bits.push_back(model.step(optimizer).bits_sent);
          if (evaluates) CHECK(optimizer.consensus_distance() > 0);
        }
        optimizer.average_parameters();
        return std::pair(model.z(), bits);
      };
      CHECK((run(/*evaluates=*/true) == run(/*evaluates=*/false)));
    });
  }
}

TEST_CASE("the rings average asynchronous workers, and the slices of groups") {
  const Problem problem = problem_for_rings(4);
  const std::vector<double> expected = mean_of_starts(problem, {0, 1, 2, 3});
  for (Options options :
       {Options{.algorithm = "adpsgd", .topology = "ring"}, Options{.group_size = 2}}) {
    options.lr = 0;
    options.broadcast_parameters = false;
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      model.step(optimizer);
      optimizer.average_parameters();
      CHECK(largest_difference(model.z(), expected) < 1e-5);
    });
  }
}

TEST_CASE("a failure in the middle of the rings leaves the survivors with one average") {
  const Problem problem = problem_for_rings(4);
  const Options options{.overlap = false, .broadcast_parameters = false, .on_failure = "continue"};
  int interrupted = 0;
  bool has_outlived_average = false;
  // The first calls precede the recovery, and the stride is coarse until the construction has
  // ended.
  for (std::int64_t call = 33; !has_outlived_average; call += interrupted == 0 ? 16 : 3) {
    INFO("call ", call);
    std::vector<Floats> means(4);
    simulate(4,
             [&](const Communicator& world) {
               const int rank = world.rank();
               QuadraticModel model(problem, rank);
               Optimizer optimizer(world, model.parameters(), options);
               const int before = world.size();
               {
                 const AveragedScope scope = optimizer.averaged();
                 means[rank] = model.z();
               }
               CHECK(same_bits(model.z(), problem.start[rank]));
               if (rank > 0) return;
               interrupted += world.size() < before ? 1 : 0;
               has_outlived_average = world.size() == 4;
             },
             std::nullopt, {{.rank = 2, .call = call}});
    const std::vector<int> left =
        has_outlived_average ? std::vector{0, 1, 2, 3} : std::vector{0, 1, 3};
    CHECK(largest_difference(means[0], mean_of_starts(problem, left)) < 1e-6);
    CHECK((same_bits(means[1], means[0]) && same_bits(means[3], means[0])));
  }
  CHECK(interrupted >= 4);
}

}  // namespace gossip::test
