// A pass is fused by running all its stages on one tile before moving to the next. Each operand
// then comes from memory once, and the stages after the first find it in the nearest cache.
#include "compressors/host/half_kernels.hpp"
#include "core/allocator.hpp"
#include "core/fork.hpp"
#include "core/thread_pool.hpp"
#include "libgossip/backend/backend.hpp"
#include "libgossip/backend/cpu/cpu_stages.hpp"
#include "libgossip/backend/cpu/work_partition.hpp"

#include <fmt/format.h>

#include <numeric>

namespace gossip {
namespace cpu {
namespace {

/// One thread's stage runners and scratch memory.
class alignas(64) ThreadContext {
 public:
  /// Creates the runners for a pass, and returns the finest granularity at which threads can share
  /// it.
  Granularity prepare(const Pass& pass, std::size_t thread) {
    runners_.clear();
    for (const Stage& stage : pass.stages()) runners_.push_back(runner_for(stage, thread));
    Granularity granularity = Granularity::tiles;
    each_runner([&](auto& runner) {
      if constexpr (requires { runner.message; }) {
        codec_of(*runner.message).reset_coders(thread);
        granularity = std::max(granularity, codec_of(*runner.message).granularity());
      }
    });
    return granularity;
  }

  void run(const Layout& layout, std::span<const Piece> pieces) {
    for (const Piece& piece : pieces) {
      const Tensor tensor = tensor_at(layout, piece.tensor);
      each_runner([&](auto& runner) { runner.begin(tensor, scratch_); });
      for_each_tile(piece.size, [&](std::size_t first, std::size_t count) {
        each_runner([&](auto& runner) { runner.run(piece.first + first, count); });
      });
      if (piece.first + piece.size < tensor.size) continue;
      for (Runner& runner : runners_) {
        if (auto* const encode = std::get_if<EncodeRunner>(&runner)) encode->end(tensor);
      }
    }
  }

  /// Returns the result of `sum_squares`, with one value per tile.
  [[nodiscard]] const std::vector<double>& squares() const { return squares_; }
  void sum_squares(const Layout& layout, std::span<const Piece> pieces, const Sum& sum) {
    squares_.clear();
    TensorSum values;
    for (const Piece& piece : pieces) {
      values.bind(sum, tensor_at(layout, piece.tensor), scratch_);
      for_each_tile(piece.size, [&](std::size_t first, std::size_t count) {
        squares_.push_back(
            simd::sum_of(simd::Norm::squares, values.tile(piece.first + first, count)));
      });
    }
  }

 private:
  static Tensor tensor_at(const Layout& layout, std::size_t index) {
    return {index, layout.offset(index), layout.size(index)};
  }
  template <class Action>
  void each_runner(const Action& action) {
    for (Runner& runner : runners_) std::visit(action, runner);
  }

  Scratch scratch_{};
  std::vector<Runner> runners_;
  std::vector<double> squares_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(Layout tensors, int threads, Allocator allocator)
      : Backend(std::move(tensors)),
        allocator_(std::move(allocator)),
        contexts_(useful_threads(layout(), threads)) {}

  [[nodiscard]] Device device() const override { return Device::cpu(); }
  [[nodiscard]] std::string description() const override {
    return fmt::format("cpu ({}{})", simd::instruction_set(),
                       contexts_.size() > 1 ? fmt::format(", {} threads", contexts_.size()) : "");
  }
  [[nodiscard]] std::size_t memory_share(int local_workers) const override {
    return host_memory() / local_workers;
  }

  Buffer allocate(std::size_t bytes) override {
    Buffer buffer = try_allocator(allocator_, device(), bytes, nullptr);
    if (buffer.data() == nullptr) return Buffer::on_host(bytes);
    std::ranges::fill(buffer.as(), std::byte{0});
    return buffer;
  }
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    std::copy(from.begin(), from.end(), to.data());
  }
  void download(std::span<std::byte> to, const Buffer& from) override {
    std::copy_n(from.data(), to.size(), to.begin());
  }

  std::unique_ptr<Codec> make_codec(std::shared_ptr<const Compressor> compressor) override {
    return std::make_unique<CpuCodec>(std::move(compressor), layout(), contexts_.size());
  }

  void run(Pass& pass) override {
    if (pass.stages().empty()) return;
    Granularity granularity = Granularity::tiles;
    for (std::size_t thread = 0; thread < contexts_.size(); ++thread)
      granularity = contexts_[thread].prepare(pass, thread);
    if (granularity == Granularity::model) {
      contexts_.front().run(layout(), serial_.front());
    } else {
      const Partition& partition = granularity == Granularity::tiles ? by_tiles_ : by_tensors_;
      thread_pool_->run(
          [&](std::size_t thread) { contexts_[thread].run(layout(), partition[thread]); });
    }
    pass.clear();
  }

  // The tiles' sums are added in order, so the result does not depend on the number of threads.
  double squared_norm(const Sum& sum) override {
    thread_pool_->run([&](std::size_t thread) {
      contexts_[thread].sum_squares(layout(), by_tiles_[thread], sum);
    });
    double total = 0;
    for (const ThreadContext& context : contexts_)
      total = std::accumulate(context.squares().begin(), context.squares().end(), total);
    return total;
  }

  void clip(Vector target, Vector values, double max_norm) override {
    assign(target, clip_factor(squared_norm(values), max_norm) * values);
  }

  void round_to_halves(DataType format, const Buffer& halves, const Buffer& values) override {
    simd::round_to_half(format, values.as<float>(), halves.as<std::uint16_t>().data());
  }

  void widen_halves(DataType format, const Buffer& values, const Buffer& halves,
                    bool add) override {
    if (!add) simd::combine({}, values.as<float>());
    simd::add_halves(format, halves.as<std::uint16_t>().data(), 1, values.as<float>());
  }

  void accumulate(const Buffer& total, const Buffer& part) override {
    simd::add_scaled(1, part.as<float>().data(), total.as<float>());
  }

 private:
  Allocator allocator_;
  std::vector<ThreadContext> contexts_;
  Partition serial_ = partition_by_tiles(layout(), 1);
  // A tensor always goes to the same thread, because that thread's encoder caches its threshold.
  Partition by_tensors_ = partition_by_tensors(layout(), contexts_.size());
  Partition by_tiles_ = partition_by_tiles(layout(), contexts_.size());
  ForkSafePtr<ThreadPool> thread_pool_{new ThreadPool(contexts_.size())};
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(Layout layout, int threads, Allocator allocator) {
  return std::make_unique<cpu::CpuBackend>(std::move(layout), threads, std::move(allocator));
}

}  // namespace gossip
