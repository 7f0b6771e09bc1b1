#include "system/stop_signals.hpp"

#include <atomic>
#include <csignal>

namespace gossip::app {
namespace {

std::atomic<int> received = 0;
std::atomic<bool> terminated = false;
static_assert(decltype(received)::is_always_lock_free);

}  // namespace

void listen_for(std::initializer_list<int> signals) {
  for (const int number : signals) {
    struct sigaction action{};
    action.sa_handler = [](int arrived) {
      if (arrived == SIGTERM) terminated = true;
      ++received;
    };
    action.sa_flags = static_cast<int>(number == SIGINT ? SA_RESTART | SA_RESETHAND : SA_RESTART);
    sigaction(number, &action, nullptr);
  }
}

int stop_signals_received() { return received.load(std::memory_order_relaxed); }

bool has_received_sigterm() { return terminated; }

}  // namespace gossip::app
