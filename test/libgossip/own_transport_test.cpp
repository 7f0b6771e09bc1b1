// These cases run the library on a Transport that is written as a user would write one.
#include "test/support/checks.hpp"
#include "test/support/runs.hpp"

#include <deque>
#include <mutex>
#include <thread>

namespace gossip::test {
namespace {

/// Connects threads. As with Gloo, a message moves only once both of its ends have been posted.
class Switchboard {
 public:
  std::future<void> post(int from, int to, int tag, Buffer bytes, bool sends) {
    CHECK((from != to && tag >= 0 && tag < 32768 && bytes.size() > 0 && bytes.size() <= 1 << 20));
    CHECK_FALSE(bytes.device().is_cuda());
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(gone_, sends ? to : from) > 0) throw Error("connection closed");
    std::deque<End>& waiting = waiting_[{from, to, tag, bytes.size()}];
    End own{std::move(bytes), sends};
    std::future<void> finished = own.done.get_future();
    if (waiting.empty() || waiting.front().sends == sends) {
      waiting.push_back(std::move(own));
      return finished;
    }
    End& other = waiting.front();
    std::ranges::copy((sends ? own : other).bytes.as(), (sends ? other : own).bytes.data());
    own.done.set_value();
    other.done.set_value();
    waiting.pop_front();
    return finished;
  }

  /// The pending transfers of that worker fail, since their promises are broken.
  void remove(int rank) {
    const std::lock_guard lock(mutex_);
    gone_.push_back(rank);
    std::erase_if(waiting_, [rank](const auto& entry) {
      return std::get<0>(entry.first) == rank || std::get<1>(entry.first) == rank;
    });
  }

 private:
  struct End {
    Buffer bytes;
    bool sends;
    std::promise<void> done{};
  };

  std::mutex mutex_;
  std::map<std::tuple<int, int, int, std::size_t>, std::deque<End>> waiting_;
  std::vector<int> gone_;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Switchboard& board, int rank, int size)
      : board_(board), rank_(rank), size_(size) {}
  ~ThreadTransport() override { board_.remove(rank_); }

  [[nodiscard]] int rank() const override { return rank_; }
  [[nodiscard]] int size() const override { return size_; }
  [[nodiscard]] std::string name() const override { return "threads"; }

  std::future<void> send(int peer, int tag, Buffer bytes) override {
    return board_.post(rank_, peer, tag, std::move(bytes), /*sends=*/true);
  }
  std::future<void> receive(int peer, int tag, Buffer bytes) override {
    return board_.post(peer, rank_, tag, std::move(bytes), /*sends=*/false);
  }

 private:
  Switchboard& board_;
  int rank_;
  int size_;
};

void on_threads(int workers, const std::function<void(Communicator)>& body) {
  Switchboard board;
  std::vector<std::future<void>> threads;
  for (int rank = 0; rank < workers; ++rank) {
    threads.push_back(std::async(std::launch::async, [&, rank] {
      body(from_transport(std::make_shared<ThreadTransport>(board, rank, workers)));
    }));
  }
  for (std::future<void>& thread : threads) thread.get();
}

void check_equals_simulation(const Problem& problem, const Options& options, int steps) {
  INFO(label(options));
  std::vector<Floats> ends(problem.workers());
  on_threads(problem.workers(), [&](const Communicator& world) {
    ends[world.rank()] = run_worker(world, problem, options, steps).back();
  });
  CHECK(ends == run_simulated(problem, options, steps).back());
}

}  // namespace

TEST_CASE("every method that a user's transport accepts gives the simulator's bits") {
  const Problem problem = Problem::random({20, 3}, 4);
  const std::vector<Options> all = every_method(4);
  const std::size_t stride = is_full_run() ? 1 : default_device.is_cuda() ? 17 : 4;
  for (std::size_t i = 0; i < all.size(); i += stride) {
    if (is_synchronous(all[i]) && !all[i].compressor.object())
      check_equals_simulation(problem, all[i], 7);
  }
}

TEST_CASE("a message of several chunks arrives intact over a user's transport") {
  check_equals_simulation(Problem::random({280'000}, 2), {.momentum = 0}, 2);
}

TEST_CASE("the rings give the simulator's average over a user's transport") {
  const Problem problem = Problem::random({50'001}, 3, /*distinct_starts=*/true);
  std::vector<Floats> means(3);
  const auto average = [&](const Communicator& world) {
    QuadraticModel model(problem, world.rank());
    Optimizer(world, model.parameters(), {.broadcast_parameters = false}).average_parameters();
    means[world.rank()] = model.z();
  };
  simulate(3, average);
  const std::vector<Floats> simulated = std::exchange(means, std::vector<Floats>(3));
  on_threads(3, average);
  CHECK(means == simulated);
}

TEST_CASE("a user's transport has collectives, hosts and subgroups") {
  on_threads(3, [](Communicator world) {
    CHECK(world.transport() == "threads");
    CHECK(std::pair(world.local_rank(), world.local_size()) == std::pair(world.rank(), 3));
    // This is more than the receives that are posted ahead for short messages.
    for (int i = 0; i < 40; ++i) CHECK(world.all_reduce(i + world.rank()) == 3 * i + 3);
    CHECK(world.split(world.rank() % 2).all_reduce(1) == 2 - world.rank() % 2);
  });
}

TEST_CASE("what a user's transport cannot do is refused at the start") {
  const Problem problem = Problem::random({6}, 2);
  on_threads(2, [&](const Communicator& world) {
    const QuadraticModel model(problem, world.rank());
    const auto refuse = [&](const char* words, const Options& options) {
      check_refusal(words, [&] { Optimizer(world, model.parameters(), options); });
    };
    refuse("which threads cannot detect", {.algorithm = "adpsgd", .topology = "chain"});
    refuse("vary in length", {.compressor = std::make_shared<AboveMean>()});
    refuse("resume from a checkpoint", {.on_failure = "continue"});
  });
  Switchboard board;
  check_refusal("null", [] { from_transport(nullptr); });
  check_refusal("rank 2", [&] { from_transport(std::make_shared<ThreadTransport>(board, 2, 2)); });
  simulate(1, [](Communicator world) { check_refusal("simulated", [&] { disconnect(world); }); });
}

TEST_CASE("a peer that leaves, fails, stalls or makes another call causes an error that says so") {
  using Action = std::function<void(Communicator&)>;
  const std::vector<std::pair<const char*, Action>> cases{
      {"has finished early", [](Communicator& world) { disconnect(world); }},
      {"rank 0 lost rank 1", [](Communicator& world) { disconnect(world, /*wait=*/false); }},
      {"it sent 8 bytes, not 4",
       [](Communicator& world) {
         check_refusal<PeerError>("lost rank 0", [&] { return world.all_reduce(1.0); });
       }},
      {"waited 0.05 s for rank 1", nullptr}};
  for (const auto& [words, action] : cases) {
    std::promise<void> has_thrown;
    on_threads(2, [&](Communicator world) {
      if (world.rank() == 1) return action ? action(world) : has_thrown.get_future().wait();
      if (!action) world.set_timeout(0.05);
      // The first error is final, so the second call repeats it.
      for (int call = 0; call < 2; ++call)
        check_refusal<PeerError>(words, [&] { return world.all_reduce(1); });
      has_thrown.set_value();
    });
  }
}

}  // namespace gossip::test
