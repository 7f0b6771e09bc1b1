#include "test/support/checks.hpp"
#include "test/support/runs.hpp"
#include "test/support/scratch_file.hpp"

namespace gossip::test {
namespace {

namespace fs = std::filesystem;

std::string content_of(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

/// A directory of checkpoints from two workers. Every saved value equals its checkpoint's step.
class SavedRun {
 public:
  explicit SavedRun(int saves, int keep = 2) {
    simulate(2, [&](const Communicator& world) {
      Floats z(9);
      Mixer mixer(world, {{"z", z}});
      for (int step = 1; step <= saves; ++step) {
        mixer.mix();
        std::ranges::fill(z, step);
        mixer.save(folder.path(), {}, keep);
      }
    });
  }

  /// Returns the step that was loaded, or -1. A load that throws must leave the values unchanged.
  [[nodiscard]] int load(std::size_t warnings = 0, std::size_t size = 9) const {
    int step = -1;
    simulate(2, [&](const Communicator& world) {
      Floats z(size, -1);
      Mixer mixer(world, {{"z", z}});
      try {
        if (const auto restored = mixer.load(folder.path()))
          CHECK(restored->warnings.size() == warnings);
      } catch (const InputError&) {
        CHECK(z == Floats(size, -1));
        throw;
      }
      if (world.rank() == 1) step = static_cast<int>(z.back());
    });
    return step;
  }

  [[nodiscard]] std::vector<fs::path> checkpoints() const {
    return list_checkpoints(folder.path());
  }

  ScratchFolder folder;
};

}  // namespace

TEST_CASE("a run with another world size or other options resumes from the saved average") {
  for (Options options : every_method(4)) {
    INFO(label(options));
    const ScratchFolder folder;
    const Problem problem = Problem::random({70, 5}, 6);
    Floats average;
    simulate(4, [&](const Communicator& world) {
      QuadraticModel model(problem, world.rank());
      Optimizer optimizer(world, model.parameters(), options);
      for (int step = 0; step < 5; ++step) model.step(optimizer);
      optimizer.save(folder.path());
      const AveragedScope scope = optimizer.averaged();
      if (world.rank() == 0) average = model.z();
    });
    ++options.seed;
    for (const int workers : {3, 4, 6}) {
      if (workers % options.group_size != 0) continue;
      simulate(workers, [&](const Communicator& world) {
        QuadraticModel model(problem, world.rank());
        Optimizer optimizer(world, model.parameters(), options);
        const LoadResult restored = optimizer.load(folder.path()).value();
        CHECK((!restored.exact && restored.workers == 4 && restored.warnings.size() == 1));
        CHECK(same_bits(model.z(), average));
        optimizer.set_lr(0);
        // Outer momentum keeps moving the model, whatever the inner learning rate.
        const bool stays = keeps_average(options) && options.outer_optimizer == "none";
        for (int step = 0; step < 4 && stays; ++step) model.step(optimizer);
        optimizer.average_parameters();
        CHECK(largest_difference(model.z(), average) < 2e-6);
      });
    }
  }
}

TEST_CASE("allreduce resumes from the average if local steps left the saved models different") {
  const ScratchFolder folder;
  simulate(2, [&](const Communicator& world) {
    Floats z(1);
    const Floats g{static_cast<float>(world.rank())};
    Optimizer local(world, {{"z", z, g}}, {.algorithm = "allreduce", .local_steps = 4, .lr = 1});
    local.step();
    local.save(folder.path());
    Optimizer shared(world, {{"z", z, g}}, {.algorithm = "allreduce"});
    CHECK_FALSE(shared.load(folder.path()).value().exact);
    CHECK(z[0] == -0.5);
  });
}

TEST_CASE("new workers inherit the mean momentum and buffers, for any group size") {
  const ScratchFolder folder;
  const auto run = [&](int workers, int group_size, bool saves) {
    simulate(workers, [&](const Communicator& world) {
      Floats z(7);
      Floats g(7, saves ? static_cast<float>(world.rank()) : 0);
      Floats statistics(2, static_cast<float>(world.rank()));
      Optimizer optimizer(world, {{"z", z, g}},
                          {.group_size = group_size, .lr = 0, .momentum = 0.5});
      const TrainerState state{{{"text", std::string("a\0\xff", 3)}},
                               {{"rank", std::to_string(world.rank())}},
                               {{"z", statistics}}};
      if (saves) {
        optimizer.step();
        optimizer.save(folder.path(), state);
        return;
      }
      const LoadResult restored = optimizer.load(folder.path(), state.buffers).value();
      CHECK(restored.shared == state.shared);
      CHECK(restored.own == (workers == 4 ? state.own : TrainerState::Values()));
      CHECK(statistics[1] == (restored.exact ? world.rank() : 1.5));
      optimizer.set_lr(1);
      optimizer.step();
      optimizer.average_parameters();
      CHECK(largest_difference(z, Floats(7, -0.75)) < 1e-6);
    });
  };
  for (const int saved_group : {1, 2}) {
    run(4, saved_group, true);
    for (const auto [workers, group] : {std::array{4, 1}, {4, 2}, {3, 1}, {6, 3}, {1, 1}})
      run(workers, group, false);
  }
}

TEST_CASE("the newest checkpoints are kept, and an incomplete one does not count") {
  CHECK(SavedRun(0).load() == -1);
  CHECK(SavedRun(5, 3).checkpoints().size() == 3);
  const SavedRun saved(4);
  CHECK(saved.checkpoints().size() == 2);
  CHECK(saved.load() == 4);
  fs::remove(saved.checkpoints().front() / "manifest.json");
  CHECK(saved.load() == 3);
}

TEST_CASE("after a truncation, a bit flip or a lost file, the previous checkpoint is loaded") {
  const SavedRun saved(2);
  std::uint64_t draw = 0;
  for (const fs::path& path :
       std::vector<fs::path>(fs::directory_iterator(saved.checkpoints().front()), {})) {
    const std::string intact = content_of(path);
    for (int trial = 0; trial < 30; ++trial) {
      std::string corrupt = intact;
      const std::size_t place = Random(1).below(static_cast<std::uint32_t>(intact.size()), draw++);
      corrupt[place] = static_cast<char>(corrupt[place] ^ (1 << trial % 8));
      if (trial % 3 == 0) corrupt.resize(place);
      std::ofstream(path, std::ios::binary) << corrupt;
      CHECK_MESSAGE(saved.load(1) == 1, path, " at ", place);
    }
    fs::remove(path);
    CHECK(saved.load(path.extension() == ".json" ? 0 : 1) == 1);
    std::ofstream(path, std::ios::binary) << intact;
  }
  CHECK(draw == 4 * 30);
  CHECK(saved.load() == 2);
}

TEST_CASE("a corrupt checkpoint does not displace an intact one") {
  const SavedRun saved(2);
  const fs::path intact = saved.checkpoints().back();
  fs::resize_file(saved.checkpoints().front() / "rank-1.safetensors", 5);
  simulate(2, [&](const Communicator& world) {
    Floats z(9);
    Mixer mixer(world, {{"z", z}});
    mixer.load(saved.folder.path());
    mixer.save(saved.folder.path());
  });
  CHECK(saved.checkpoints().size() == 2);
  CHECK(saved.checkpoints().back() == intact);
}

TEST_CASE("an unreadable file is not treated as corrupt, and its checkpoint is kept") {
  for (const char* name : {"manifest.json", "rank-1.safetensors", "average.safetensors"}) {
    const SavedRun saved(2);
    const fs::path file = saved.checkpoints().front() / name;
    // A link to itself makes stat fail, as a stale NFS handle does.
    fs::rename(file, saved.folder.path() / "aside");
    fs::create_symlink(file, file);
    check_refusal("try again", [&] { return saved.load(); });
    fs::rename(saved.folder.path() / "aside", file);
    CHECK(saved.load() == 2);
  }
}

TEST_CASE("a non-finite model, state or buffer never replaces a good checkpoint") {
  for (const std::string culprit : {"the model", "the optimizer's state", "a buffer"}) {
    const ScratchFolder folder;
    simulate(3, [&](const Communicator& world) {
      Floats z(5);
      Floats mask{-INFINITY, 0};
      Optimizer optimizer(world, {{"z", z}});
      const TrainerState state{.buffers = {{"mask", mask}}};
      const fs::path good = optimizer.save(folder.path(), state, 1);
      float& corrupted = culprit == "the model"  ? z[4]
                         : culprit == "a buffer" ? mask[1]
                                                 : optimizer.momentum().as<float>()[2];
      if (world.rank() == 2) corrupted = NAN;
      check_refusal<NonFiniteError>(culprit, [&] { optimizer.save(folder.path(), state, 1); });
      CHECK(list_checkpoints(folder.path()) == std::vector{good});
      optimizer.load(folder.path(), state.buffers);
      CHECK((z == Floats(5) && mask == Floats{-INFINITY, 0}));
    });
  }
}

TEST_CASE("ranks may name their tensors differently, but not list their buffers in another order") {
  const ScratchFolder folder;
  simulate(2, [&](const Communicator& world) {
    Floats z(3, 7);
    Floats mean(2);
    Floats variance(2);
    Mixer mixer(world, {{"shard " + std::to_string(world.rank()), z}});
    std::vector<Parameter> buffers{{"mean", mean}, {"variance", variance}};
    mixer.save(folder.path(), {.buffers = buffers});
    z[0] = 0;
    CHECK(mixer.load(folder.path(), buffers).value().exact);
    CHECK(z[0] == 7);

    if (world.rank() == 1) std::swap(buffers[0], buffers[1]);
    const std::string words = "tensor 'variance' is number";
    check_refusal(words, [&] { mixer.save(folder.path(), {.buffers = buffers}); });
    check_refusal(words, [&] { mixer.load(folder.path(), buffers); });
  });
}

TEST_CASE("another model, a newer format and a directory of corrupt checkpoints are rejected") {
  const SavedRun saved(2);
  check_refusal("has 'z' of shape [9] where this one has 'z' of shape [8]",
                [&] { return saved.load(0, 8); });
  const fs::path manifest = saved.checkpoints().front() / "manifest.json";
  std::string text = content_of(manifest);
  std::ofstream(manifest) << text.replace(text.find("\"format\": 2"), 11, "\"format\": 3");
  check_refusal("has format 3", [&] { return saved.load(); });
  for (const fs::path& path : saved.checkpoints()) fs::resize_file(path / "manifest.json", 0);
  check_refusal("no checkpoint is intact", [&] { return saved.load(); });
}

TEST_CASE("a safetensors header that does not match its file is rejected") {
  const auto refuse = [](const std::string& words, const std::string& header,
                         std::uint64_t length) {
    const ScratchFile file(std::string(reinterpret_cast<const char*>(&length), 8) + header +
                           "1234");
    check_refusal(words, [&] { static_cast<void>(SafetensorsFile(file.path()).floats("a")); });
  };
  refuse("header that fits", "{}", ~std::uint64_t{0});
  refuse("not a table", "[1]", 3);
  refuse("no tensor 'a'", "{}", 2);
  const std::string huge = R"({"a":{"dtype":"F32","shape":[1],"data_offsets":[0,4000000000000]}})";
  refuse("past its end", huge, huge.size());
}

}  // namespace gossip::test
