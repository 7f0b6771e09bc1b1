#pragma once

#include <gossip/error.hpp>
#include <gossip/parameter.hpp>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

namespace gossip {

/// The version of the checkpoint format that `save` writes. `load` also reads all earlier versions.
constexpr int checkpoint_format = 2;

/// `save` throws this on all workers instead of storing a NaN or an infinity.
class NonFiniteError : public Error {
 public:
  explicit NonFiniteError(const std::string& message) : Error(message, Scope::all_workers) {}
};

/// The trainer's own data that `save` stores in a checkpoint. The strings may hold any bytes.
struct TrainerState {
  using Values = std::map<std::string, std::string>;

  /// Only rank 0's values are saved, and `load` returns them on every worker.
  Values shared{};
  /// `load` returns each worker's own values, unless the number of workers has changed.
  Values own{};
  /// Tensors that are not trained, such as batch-norm statistics. `load` gives each worker its own
  /// values if the resume is exact, and their mean otherwise.
  std::vector<Parameter> buffers{};
};

/// Describes the checkpoint that `load` has resumed from.
struct LoadResult {
  std::filesystem::path path;
  /// The number of steps taken, and the number of workers, when the checkpoint was saved.
  std::int64_t step = 0;
  int workers = 0;
  /// True if training continues bitwise identically to the saved run. Otherwise every worker starts
  /// from the average model, with the mean of the saved momentum.
  bool exact = false;
  TrainerState::Values shared{};
  TrainerState::Values own{};
  /// Names the damaged checkpoints that were skipped, and says why the resume is not exact.
  std::vector<std::string> warnings{};
};

/// Returns the complete checkpoints in a folder, newest first, without verifying their checksums. A
/// missing folder has none, and a checkpoint's own folder has just that one. Not collective. Throws
/// an InputError if the folder cannot be listed.
std::vector<std::filesystem::path> list_checkpoints(const std::filesystem::path& folder);

/// Removes all but the newest `keep` complete checkpoints, and all incomplete ones. Other files
/// stay. Not collective: call it on one worker. Throws an InputError if the folder cannot be
/// listed.
void prune_checkpoints(const std::filesystem::path& folder, int keep);

}  // namespace gossip
