#pragma once

#include "core/cuda/tiling.hpp"
#include "libgossip/kernels/pass.hpp"

namespace gossip::cuda {

/// Collects consecutive elementwise stages, and runs them in one launch.
class FusedStages {
 public:
  struct Step {
    enum class Kind { assign, sgd, adam, flow, check };

    Kind kind = Kind::assign;
    stages::Assign assign{};
    stages::Sgd sgd{};
    stages::Adam adam{};
    stages::Flow flow{};
    stages::CheckRange check{};
  };

  /// Passed to the kernel by value, so it must stay under 4 KiB.
  struct Program {
    static constexpr int max_steps = 7;

    Step steps[max_steps];  // NOLINT(*-avoid-c-arrays): device code reads it
    int count = 0;
  };

  static_assert(sizeof(Program) < 4000);

  explicit FusedStages(const Tiling& tiling) : tiling_(tiling) {}

  void add(const stages::Assign& stage) { add(Step{.kind = Step::Kind::assign, .assign = stage}); }
  void add(const stages::Sgd& stage) { add(Step{.kind = Step::Kind::sgd, .sgd = stage}); }
  void add(const stages::Adam& stage) { add(Step{.kind = Step::Kind::adam, .adam = stage}); }
  void add(const stages::Flow& stage) { add(Step{.kind = Step::Kind::flow, .flow = stage}); }
  void add(const stages::CheckRange& stage) {
    add(Step{.kind = Step::Kind::check, .check = stage});
  }
  /// Whether a collected stage reads or writes the vector. If none does, other work on it may be
  /// queued first.
  [[nodiscard]] bool touches(Vector vector) const;
  void flush();

 private:
  void add(const Step& step);

  const Tiling& tiling_;
  Program program_;
};

}  // namespace gossip::cuda
