#include "libgossip/backend/cpu/thread_context.hpp"

namespace gossip::cpu {
namespace {

Tensor tensor_of(const Layout& layout, const Piece& piece) {
  return {piece.tensor, layout.offset(piece.tensor), layout.size(piece.tensor)};
}

bool is_last(const Piece& piece, const Tensor& tensor) {
  return piece.first + piece.size == tensor.size;
}

/// A small model stays in the cache from step to step, and the hardware predicts a single stage.
bool is_worth_prefetching(const Layout& layout, const Piece& piece, std::size_t stages) {
  constexpr std::size_t cached_elements = std::size_t{1} << 19;
  return stages > 1 && piece.size >= tile_size && layout.elements() > cached_elements;
}

}  // namespace

Granularity ThreadContext::prepare(const Pass& pass, std::size_t thread) {
  runners_.clear();
  for (const Stage& stage : pass.stages()) runners_.push_back(runner_for(stage, thread));
  Granularity granularity = Granularity::tiles;
  const auto release_coders = [&](auto& runner) {
    if constexpr (requires { runner.message; }) {
      codec_of(*runner.message).reset_coders(thread);
      granularity = std::max(granularity, codec_of(*runner.message).granularity());
    }
  };
  for (Runner& runner : runners_) std::visit(release_coders, runner);
  return granularity;
}

void ThreadContext::run(const Layout& layout, std::span<const Piece> pieces) {
  for (const Piece& piece : pieces) {
    run_stages(layout, piece);
    finish(layout, piece, {});
  }
}

void ThreadContext::run_stages(const Layout& layout, const Piece& piece) {
  const Tensor tensor = tensor_of(layout, piece);
  Prefetcher& prefetcher = scratch_.prefetcher;
  prefetcher.reset(is_worth_prefetching(layout, piece, runners_.size()));
  for (Runner& runner : runners_) {
    std::visit([&](auto& each) { each.begin(tensor, scratch_); }, runner);
  }
  prefetcher.start(piece.first + tile_size, runners_.size());
  for_each_tile(piece.size, [&](std::size_t offset, std::size_t count) {
    for (Runner& runner : runners_) {
      prefetcher.advance();
      std::visit([&](auto& each) { each.run(piece.first + offset, count); }, runner);
    }
  });
}

void ThreadContext::finish(const Layout& layout, const Piece& piece,
                           std::span<const ThreadContext> sharers) {
  const Tensor tensor = tensor_of(layout, piece);
  for (std::size_t stage = 0; stage < runners_.size(); ++stage) {
    auto* const encode = std::get_if<EncodeRunner>(&runners_[stage]);
    if (encode == nullptr) continue;
    std::size_t length = 0;
    if (!sharers.empty() && codec_of(*encode->message).granularity() == Granularity::ranges) {
      encoders_.clear();
      for (const ThreadContext& context : sharers) {
        encoders_.push_back(static_cast<compressors::RangeEncoder*>(
            std::get<EncodeRunner>(context.runners_[stage]).encoder));
      }
      length = encoders_[encode->thread]->finish_range(encoders_, encode->sum);
    } else {
      length = encode->finish(tensor);
    }
    if (is_last(piece, tensor)) encode->close(tensor, length);
  }
}

void ThreadContext::sum_squares(const Layout& layout, std::span<const Piece> pieces,
                                const Sum& sum) {
  squares_.clear();
  scratch_.prefetcher.reset(false);
  TensorSum values;
  for (const Piece& piece : pieces) {
    values.bind(sum, tensor_of(layout, piece), scratch_);
    for_each_tile(piece.size, [&](std::size_t first, std::size_t count) {
      squares_.push_back(
          simd::sum_of(simd::Norm::squares, values.tile(piece.first + first, count)));
    });
  }
}

}  // namespace gossip::cpu
