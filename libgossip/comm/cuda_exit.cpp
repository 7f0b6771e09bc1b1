#include "libgossip/comm/cuda_exit.hpp"

#include <atomic>
#include <cstdlib>
#include <map>
#include <mutex>

namespace gossip {
namespace {

std::atomic<bool> exit_actions_have_run = false;

struct ExitActions {
  OwningProcess owner;
  std::recursive_mutex mutex;  // An action may start a transport's first transfer, and so add one.
  std::uint64_t added = 0;
  std::map<CudaExitHook::Position, std::function<void(int)>> waiting;
};

void run_exit_actions(int status, void* pointer) {
  ExitActions& actions = *static_cast<ExitActions*>(pointer);
  if (!actions.owner.is_this_one()) return;
  const std::lock_guard lock(actions.mutex);
  while (!actions.waiting.empty())
    actions.waiting.extract(actions.waiting.begin()).mapped()(status);
  exit_actions_have_run = true;
}

// The actions are never destroyed, because a static object may hold a hook.
ExitActions& exit_actions() {
  static ExitActions* const actions = [] {
    auto* const made = new ExitActions;
    on_exit(run_exit_actions, made);
    return made;
  }();
  return *actions;
}

}  // namespace

CudaExitHook::CudaExitHook(Stage stage, std::function<void(int)> action) {
  ExitActions& actions = exit_actions();
  const std::lock_guard lock(actions.mutex);
  position_ = {stage, actions.added++};
  actions.waiting[position_] = std::move(action);
}

CudaExitHook::~CudaExitHook() {
  if (!owner_.is_this_one()) return;
  ExitActions& actions = exit_actions();
  const std::lock_guard lock(actions.mutex);
  actions.waiting.erase(position_);
}

bool CudaExitHook::have_run() { return exit_actions_have_run; }

}  // namespace gossip
