#include "commands/command_line.hpp"
#include "settings/config_file.hpp"
#include "system/host_file.hpp"
#include "test/support/checks.hpp"
#include "test/support/scratch_file.hpp"
#include "training/data_cursor.hpp"
#include "training/loss_scaler.hpp"
#include "training/lr_schedule.hpp"
#include "training/partition.hpp"
#include "training/sampler.hpp"

#include <numeric>

namespace gossip::test {

using namespace app;

namespace {

std::vector<std::size_t> samples_of(const Sampler::Request& request, int rank, std::int64_t epoch) {
  const Sampler sampler(request, rank);
  std::vector<std::size_t> order;
  std::vector<std::size_t> batch;
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step) {
    sampler.batch(epoch, step * sampler.samples_per_step(), batch);
    order.insert(order.end(), batch.begin(), batch.end());
  }
  return order;
}

std::vector<int> labels_of(std::size_t samples, int classes) {
  std::vector<int> labels(samples);
  for (std::size_t i = 0; i < samples; ++i) labels[i] = static_cast<int>(i % classes);
  return labels;
}

}  // namespace

TEST_CASE("an epoch uses every sample exactly once") {
  const std::vector<Listing> partitions = known_partitions();
  for (std::uint64_t seed = 0; seed < 200; ++seed) {
    const Random random(seed);
    const std::size_t samples = 1 + random.below(seed % 2 == 0 ? 20 : 3000, 0);
    const std::vector<int> labels = labels_of(samples, 7);
    const int group = 1 + static_cast<int>(random.below(3, 3));
    const int ranks = group * (1 + static_cast<int>(random.below(9, 1)));
    const Sampler::Request request{samples,
                                   labels,
                                   partitions[seed % partitions.size()].example,
                                   1 + random.below(40, 2),
                                   seed,
                                   ranks,
                                   group};
    std::vector<std::size_t> order;
    for (int rank = 0; rank < ranks; ++rank) {
      for (const std::size_t sample : samples_of(request, rank, 3)) order.push_back(sample);
    }
    std::sort(order.begin(), order.end());
    std::vector<std::size_t> all(samples);
    std::iota(all.begin(), all.end(), 0);
    CHECK(order == all);
  }
}

TEST_CASE("however often the workers change, each epoch uses every sample exactly once") {
  const std::vector<Listing> partitions = known_partitions();
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const std::size_t samples = 1 + Random(seed).below(300, 0);
    const std::vector<int> labels = labels_of(samples, 5);
    std::vector<std::vector<int>> uses(2, std::vector<int>(samples));
    Json saved;
    bool is_finished = false;
    for (std::uint64_t job = 0; !is_finished; ++job) {
      const Random random = Random(seed).fork(job);
      const int group = 1 + static_cast<int>(random.below(2, 0));
      const Sampler::Request request{samples,
                                     labels,
                                     partitions[seed % partitions.size()].example,
                                     1 + random.below(6, 1),
                                     seed,
                                     group * (1 + static_cast<int>(random.below(4, 2))),
                                     group,
                                     /*in_order=*/seed % 8 == 0};
      const Json start = saved;
      for (int rank = 0; rank < request.ranks; ++rank) {
        DataCursor cursor(Sampler(request, rank), 2, std::nullopt);
        if (job > 0) cursor.restore(start);
        std::vector<std::size_t> batch;
        for (std::uint32_t step = 0; step < random.below(9, 3) && !cursor.is_finished(); ++step) {
          cursor.batch(batch);
          for (const std::size_t sample : batch) ++uses.at(cursor.position().epoch())[sample];
          cursor.advance();
        }
        saved = cursor.save();
        is_finished = cursor.is_finished();
      }
    }
    CHECK_MESSAGE(uses == std::vector(2, std::vector(samples, 1)), "seed ", seed);
  }
}

TEST_CASE("in a text, each row of a batch continues where it stopped") {
  const Sampler sampler({.samples = 103, .batch_size = 4, .ranks = 3, .in_order = true}, 1);
  std::vector<std::size_t> last;
  std::vector<std::size_t> batch;
  for (std::int64_t step = 0; step < sampler.steps_per_epoch(); ++step, last = batch) {
    sampler.batch(1, step * sampler.samples_per_step(), batch);
    CHECK(batch.size() == (step < 8 ? 4 : 2));
    for (std::size_t row = 0; step > 0 && row < batch.size(); ++row)
      CHECK(batch[row] == last[row] + 1);
  }
}

TEST_CASE("host files are parsed in the formats of Open MPI, MPICH and Slurm") {
  for (const char* text : {"a slots=2\nb slots=1\n", "\xEF\xBB\xBF# mine\r\na:2\r\n\r\nb # spare",
                           "a\nb\na\nc:0\n", "  a\tSlots = 2 max_slots=4\nb"}) {
    const std::vector<Host> hosts = read_host_file(ScratchFile(text).path());
    CHECK(
        (hosts.size() == 2 && hosts[0].name == "a" && hosts[0].slots == 2 && hosts[1].slots == 1));
  }
  for (const char* text : {"a\n--prefix=x", "a\nb slots=two", "a\nb,c"}) {
    check_refusal("line 2", [&] { read_host_file(ScratchFile(text).path()); });
  }
}

TEST_CASE("each epoch and seed has its own uniform shuffle") {
  CHECK(samples_of({.samples = 10}, 0, 0) != samples_of({.samples = 10, .seed = 2}, 0, 0));
  std::vector<double> shares(100);
  for (std::int64_t epoch = 0; epoch < 10'000; ++epoch) {
    const std::vector<std::size_t> order = samples_of({.samples = 10}, 0, epoch);
    for (std::size_t place = 0; place < 10; ++place) shares[10 * place + order[place]] += 1e-4;
  }
  CHECK(largest_difference(shares, std::vector(100, 0.1)) < 0.012);
}

TEST_CASE("a sorted shard holds its own classes, and keeps its samples from epoch to epoch") {
  const std::vector<int> labels = labels_of(400, 8);
  const Sampler::Request request{400, labels, "sorted", 7, 1, 4};
  for (int rank = 0; rank < 4; ++rank) {
    const std::vector<std::size_t> first = samples_of(request, rank, 0);
    for (const std::size_t sample : first) CHECK(labels[sample] / 2 == rank);
    CHECK(first != samples_of(request, rank, 1));
    CHECK(std::ranges::is_permutation(first, samples_of(request, rank, 1)));
  }
}

TEST_CASE("Dirichlet shards are as uneven as the distribution says") {
  constexpr int workers = 400;
  constexpr std::size_t drawn = 100;  // Only early samples count, before a class runs out.
  const std::vector<int> labels = labels_of(4 * workers * drawn, 10);
  for (const double a : {1e-6, 0.1, 1.0, 100.0}) {
    const auto order = read_partition("dirichlet:" + std::to_string(a))(labels, workers, Random(1));
    std::vector<double> counts(10 * workers);
    for (std::size_t i = 0; i < workers * drawn; ++i) ++counts[i % workers * 10 + labels[order[i]]];
    // This is the probability that two samples of one worker have the same class.
    double same_class = 0;
    for (const double count : counts)
      same_class += count * (count - 1) / (drawn * (drawn - 1) * workers);
    CHECK(std::abs(same_class / ((a + 1) / (10 * a + 1)) - 1) < 0.05);
  }
}

TEST_CASE("learning-rate schedules have their known values") {
  const auto lr = [](const char* spec, double warmup, std::int64_t step) {
    return LrSchedule(spec, 2, {warmup}).at({step, 100, 10});
  };
  CHECK(lr("cosine", 0, 0) == 2);
  CHECK(lr("cosine", 0, 50) == doctest::Approx(1));
  CHECK(lr("constant", 2, 4) == 0.5);
  CHECK(lr("constant", 2, 19) == 2);
  CHECK(lr("step:3:6:factor=0.5", 0, 29) == 2);
  CHECK(lr("step:3:6:factor=0.5", 0, 30) == 1);
  CHECK(lr("step:3:6", 0, 60) == doctest::Approx(0.02));
  CHECK(lr("step:3x0.5:6", 0, 60) == doctest::Approx(0.1));
  CHECK(LrSchedule("constant", 2, {2}, 1).at({4, 100, 10}) == 1.25);
  CHECK(LrSchedule("constant", 2, {2}, 3).at({4, 100, 10}) == 2);
  CHECK(LrSchedule("constant", 2, {.steps = 20}).at({4, 100, 7}) == 0.5);
  check_refusal("needs the epochs", [&] { lr("step", 0, 0); });
  check_refusal("drop one", [] { LrSchedule("constant", 2, {1, 20}); });
}

TEST_CASE("an interval is due after its steps, its epochs or its fractions of an epoch") {
  using Steps = std::vector<std::int64_t>;
  const auto due = [](const char* text, Position at) {
    const Interval interval = Interval::parse(text).value();
    Steps steps;
    for (; at.step <= at.total_steps; ++at.step) {
      if (interval.is_due(at)) steps.push_back(at.step);
    }
    return steps;
  };
  CHECK(due("2", {0, 45, 10}) == Steps{20, 40, 45});
  CHECK(due("0.25", {0, 13, 10}) == Steps{3, 5, 8, 10, 13});
  CHECK(due("0.1epochs", {0, 40, 100}) == Steps{10, 20, 30, 40});
  CHECK(due("1e-9", {0, 3, 10}) == Steps{1, 2, 3});
  CHECK(due(" 7 Steps", {0, 20, 10}) == Steps{7, 14, 20});
  CHECK(due("0", {0, 20, 10}) == Steps{20});
  // After a change of the batch size, epochs are shifted against steps.
  CHECK(due("1", {5, 25, 10, 3}) == Steps{7, 17, 25});
  CHECK(due("10steps", {5, 25, 10, 3}) == Steps{10, 20, 25});
  for (const char* text : {"", "-1", "2.5steps", "steps", "10s", "nan", "1e30"}) {
    CHECK_MESSAGE(!Interval::parse(text), text);
  }
}

TEST_CASE("a configuration reads back exactly, whatever its text") {
  Settings settings;
  settings.out = "a \"quoted\"\\ päth\nlr = 5 # \t";
  settings.lr = 0.1 + 0.2;
  settings.weight_decay = 1e-7;
  settings.steps = 7;
  settings.seed = 9'007'199'254'740'993;
  Settings read;
  read_config(ScratchFile(to_config(settings, Command::train)).path(), Command::train, read);
  CHECK(read.out == settings.out);
  CHECK(read.lr == settings.lr);
  CHECK(read.seed == settings.seed);
  CHECK(to_config(read, Command::train) == to_config(settings, Command::train));
}

TEST_CASE("flags override the file, and later flags override earlier ones") {
  const ScratchFile file("batch_size = 8\nlr = 1\nsteps = 9\npeers = 2\nnesterov = true\n");
  const Settings settings =
      parse_command_line({"train", "--lr", "3", "--config", file.path(), "--lr=0.5", "--epochs",
                          "2", "--overlap", "--no-overlap"})
          .settings;
  CHECK(settings.batch_size == 8);
  CHECK(settings.lr == 0.5);
  CHECK(settings.peers == "2");
  CHECK(settings.nesterov);
  CHECK_FALSE(settings.overlap);
  CHECK_FALSE(settings.steps);
}

TEST_CASE("the names that papers and other trainers use get the right hint") {
  const auto check_hint = [](const char* command, const char* flag, const std::string& meant) {
    check_refusal("(did you mean " + meant + "?)",
                  [&] { parse_command_line({command, flag, "1"}); });
  };
  check_hint("train", "--gamma", "--consensus-stepsize");
  check_hint("consensus", "--gamma=0.5", "--consensus-stepsize");
  check_hint("train", "--learning_rate", "--lr");
  check_hint("train", "--optimizer", "--local-optimizer");
  check_hint("train", "--wd", "--weight-decay");
  check_hint("train", "--grad-clip", "--clip-norm");
  check_hint("graph", "--world-size", "--workers");
  // A command does not suggest a flag that it lacks.
  check_refusal("'--gamma'; 'gossip graph", [] { parse_command_line({"graph", "--gamma", "1"}); });

  Settings settings;
  check_refusal("line 1: unknown key 'gamma' (did you mean 'consensus-stepsize'?)",
                [&] { read_config(ScratchFile("gamma = 0.5").path(), Command::train, settings); });
}

TEST_CASE("a bad configuration names its line and cause") {
  const auto refuse = [](const std::string& words, const std::string& text) {
    Settings settings;
    check_refusal(words, [&] { read_config(ScratchFile(text).path(), Command::train, settings); });
  };
  refuse("line 2: unknown key 'topolgy' (did you mean 'topology'?)", "\ntopolgy = 'ring'");
  refuse("line 1: epochs must be a whole number", "epochs = 1.5");
  refuse("line 1: lr must be one string, number or boolean", "lr = [1, 2]");
  refuse("line 1: overlap must be true or false", "overlap = 'maybe'");
  refuse("put all keys at the top", "[train]\nlr = 1");
  refuse("given twice", "batch-size = 1\nbatch_size = 2");
  refuse("write TOML", "topology = ring");
}

TEST_CASE("the loss scale halves at an overflow, doubles after 2000 good steps, and stops at 1") {
  app::LossScaler scaler;
  CHECK(scaler.update(/*is_finite=*/false));
  int skipped = 0;
  for (int step = 0; step < 1999; ++step) skipped += scaler.update(/*is_finite=*/true) ? 1 : 0;
  CHECK(std::pair(scaler.scale(), skipped) == std::pair(32768.0, 0));
  app::LossScaler resumed;
  resumed.restore(scaler.save());
  resumed.update(/*is_finite=*/true);
  CHECK(resumed.scale() == 65536);
  while (resumed.update(/*is_finite=*/false)) ++skipped;
  CHECK(std::pair(resumed.scale(), skipped) == std::pair(1.0, 16));
}

}  // namespace gossip::test
