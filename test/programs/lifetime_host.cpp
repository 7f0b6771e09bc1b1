// A trainer whose processes end, fork or stall in the way that its first argument names. The second
// argument is the algorithm.
#include "finalize_hook.hpp"

#include <gossip/gossip.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <map>
#include <memory>
#include <thread>

namespace {

constexpr double timeout = 1;

struct Trainer {
  explicit Trainer(const std::string& algorithm) {
    gossip::Options options;
    options.algorithm = algorithm;
    options.topology = "ring";
    options.threads = 2;
    optimizer = std::make_unique<gossip::Optimizer>(
        world, std::vector<gossip::Parameter>{{"z", weights}}, options);
    train(3);
  }

  void train(int steps) const {
    for (int step = 0; step < steps; ++step) optimizer->step();
  }

  gossip::Communicator world = gossip::Communicator::world();
  std::vector<float> weights = std::vector<float>(300'000);
  std::unique_ptr<gossip::Optimizer> optimizer;
};

void export_slowly(Trainer& trainer) {
  trainer.world.set_timeout(timeout);
  if (trainer.world.rank() != 0) return;
  trainer.world.spend(4 * timeout);
  std::cout << "exported\n";
}

void finish_training(Trainer& trainer) {
  trainer.optimizer.reset();
  trainer.world.barrier();
  trainer.world.set_timeout(timeout);
}

void freeze_at_the_end(Trainer& trainer) {
  finish_training(trainer);
  if (trainer.world.rank() == 0) raise(SIGSTOP);
}

/// Rank 1 freezes in its exit handler, where it waits for rank 0.
void freeze_while_exiting(Trainer& trainer) {
  finish_training(trainer);
  if (trainer.world.rank() == 0) return trainer.world.spend(3 * timeout);
  std::thread([] {
    std::this_thread::sleep_for(std::chrono::duration<double>(timeout / 2));
    raise(SIGSTOP);
  }).detach();
}

/// Each child finds that it cannot communicate, runs the destructors, and exits normally.
void fork_children(Trainer& trainer) {
  for (int child = 0; child < 5; ++child) {
    if (fork() == 0) {
      try {
        trainer.world.barrier();
      } catch (const gossip::Error&) {
        trainer.optimizer.reset();
        if (child == 0) gossip::abort_job(0);
        std::exit(0);
      }
      std::_Exit(1);
    }
    if (int status = 0; wait(&status) < 0 || status != 0) throw gossip::Error("a child failed");
    trainer.train(3);
  }
  std::cout << "trained\n";
}

/// Rank 2 is the cause. Rank 0, which on a ring of four is not its neighbour, times out first.
template <class Stall>
void stall_rank_2(Trainer& trainer, const Stall& stall) {
  if (trainer.world.rank() == 2) return stall();
  if (trainer.world.rank() == 0) trainer.world.set_timeout(2 * timeout);
  trainer.train(1'000'000);
}

void freeze(Trainer& trainer) {
  stall_rank_2(trainer, [] { raise(SIGSTOP); });
}

void hang(Trainer& trainer) {
  stall_rank_2(trainer, [] { pause(); });
}

void finish_early(Trainer& trainer) {
  stall_rank_2(trainer, [] {});
}

void deadlock(Trainer& trainer) {
  stall_rank_2(trainer, [&] { trainer.world.barrier(); });
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)(Trainer&)> scenarios{
      {"export", export_slowly},
      {"freeze-at-end", freeze_at_the_end},
      {"freeze-in-exit", freeze_while_exiting},
      {"fork", fork_children},
      {"freeze", freeze},
      {"hang", hang},
      {"finish", finish_early},
      {"deadlock", deadlock}};
  if (argc != 3) return 2;
  try {
    if (std::string_view(argv[1]) == "start") gossip::join_world(timeout);
    Trainer trainer(argv[2]);
    print_at_finalize("finalizing\n");
    scenarios.at(argv[1])(trainer);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 4;
  }
}
