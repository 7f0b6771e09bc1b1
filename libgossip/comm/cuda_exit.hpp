#pragma once

#include "core/fork.hpp"

#include <cstdint>
#include <functional>
#include <utility>

namespace gossip {

/// Runs an action if the process exits while this object exists, before CUDA shuts down.
///
/// Exit handlers run in reverse order of registration, and CUDA registers its own during its first
/// call. The first hook must therefore be constructed after that call.
class CudaExitHook {
 public:
  /// Hooks run by stage, and then in order of construction, which is the same on all ranks.
  enum class Stage { optimizers, transports };
  using Position = std::pair<Stage, std::uint64_t>;

  /// The action gets the exit status, and must not throw. A forked child does not run it.
  CudaExitHook(Stage stage, std::function<void(int status)> action);
  CudaExitHook(const CudaExitHook&) = delete;
  CudaExitHook& operator=(const CudaExitHook&) = delete;
  ~CudaExitHook();

  /// Returns true once the hooks have run. From then on, CUDA may have shut down.
  static bool have_run();

 private:
  OwningProcess owner_;
  Position position_;
};

}  // namespace gossip
