#include "libgossip/algorithms/monitor.hpp"

#include "compressors/built_in.hpp"

#include <fmt/format.h>

#include <atomic>

namespace gossip {
namespace {

constexpr std::int64_t not_found = -1;

bool is_fp16(const Compressor& compressor) {
  const auto scheme = compressors::dense_scheme(compressor);
  return scheme && scheme->rounding == DataType::float16;
}

}  // namespace

Monitor::Monitor(Backend& backend, const Plan& plan, int rank, const std::int64_t& step)
    : rank_(rank),
      step_(step),
      role_(plan.role),
      skips_(plan.options.skip_non_finite),
      sends_fp16_(is_fp16(*plan.compressor)),
      found_in_(backend.allocate_shared(problems * sizeof(std::int64_t))) {
  clear();
}

void Monitor::clear() {
  std::ranges::fill(found_in_.as<std::int64_t>(), not_found);
  last_reported_ = {};
}

void Monitor::check_finite(Pass& pass, Vector values) {
  pass.add(stages::CheckRange{values, INFINITY, &found_in(non_finite), step_});
}

void Monitor::check_fp16_range(Pass& pass, const Sum& values, int addends) {
  constexpr float least_saturated = 65520;  // Anything smaller rounds to 65504 or less.
  if (!sends_fp16_) return;
  pass.add(stages::CheckRange{values, least_saturated / static_cast<float>(addends),
                              &found_in(saturation), step_});
}

void Monitor::record(Problem problem) {
  if (found_in(problem) == not_found) found_in(problem) = step_;
}

void Monitor::report(StepResult& result) {
  for (const Problem problem : {non_finite, saturation, settings_differ, replicas_differ}) {
    // A GPU may be writing it.
    const std::atomic_ref shared(found_in(problem));
    const std::int64_t found = shared;
    if (found == not_found) continue;
    shared = not_found;
    if (problem == non_finite) result.non_finite = true;
    const auto last = std::exchange(last_reported_[problem], step_);
    // A problem that returns soon counts as the same one, and gets no new warning.
    if (last && found - *last <= (problem == non_finite ? 1 : 1000)) continue;
    result.warnings.push_back(fmt::format("rank {}, step {}: {}", rank_, found, describe(problem)));
  }
}

const char* Monitor::describe(Problem problem) const {
  switch (problem) {
    case non_finite:
      return role_ == Role::mixer
                 ? "the tensors hold a NaN or an infinity, which will spread to all workers; "
                   "resume from a checkpoint"
             : skips_
                 ? "the gradient holds a NaN or an infinity, so this worker skips its local step"
                 : "the gradient holds a NaN or an infinity, which will spread to all workers; "
                   "resume from a checkpoint, and set skip_non_finite to skip such gradients";
    case saturation:
      return "a value is too large for fp16, which saturates at 65504; use compressor 'bf16'";
    case settings_differ:
      return "the workers share one model, but their learning rates or per-tensor settings differ, "
             "so all step with the largest learning rate; give all workers the same schedule";
    default:
      return "the workers should share one model, but their tensors differ and will stay apart; "
             "after editing weights on some ranks only, call broadcast_parameters()";
  }
}

}  // namespace gossip
