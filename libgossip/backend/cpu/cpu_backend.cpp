#include "compressors/host/half_kernels.hpp"
#include "core/allocator.hpp"
#include "core/fork.hpp"
#include "core/thread_pool.hpp"
#include "libgossip/backend/backend.hpp"
#include "libgossip/backend/cpu/thread_context.hpp"

#include <fmt/format.h>

#include <numeric>

namespace gossip {
namespace cpu {
namespace {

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
    switch (granularity) {
      case Granularity::tiles:
        run(by_tiles_);
        break;
      case Granularity::ranges:
        run(by_ranges_);
        break;
      case Granularity::tensors:
        run(by_tensors_);
        break;
      case Granularity::model:
        contexts_.front().run(layout(), serial_.front());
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

  void find_clip_factor(const Buffer& factor, Vector values, double max_norm) override {
    factor.as<float>()[0] = static_cast<float>(clip_factor(squared_norm(values), max_norm));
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
  void run(const Partition& partition) {
    thread_pool_->run(
        [&](std::size_t thread) { contexts_[thread].run(layout(), partition[thread]); });
  }

  void run(const TensorPartition& partition) {
    for (const std::vector<Piece>& pieces : partition.shared) {
      thread_pool_->run(
          [&](std::size_t thread) { contexts_[thread].run_stages(layout(), pieces[thread]); });
      thread_pool_->run([&](std::size_t thread) {
        contexts_[thread].finish(layout(), pieces[thread], contexts_);
      });
    }
    run(partition.whole);
  }

  Allocator allocator_;
  std::vector<ThreadContext> contexts_;
  Partition serial_ = partition_by_tiles(layout(), 1);
  // A tensor always goes to the same thread, because that thread's encoder caches its threshold.
  TensorPartition by_ranges_ = partition_by_tensors(layout(), contexts_.size(), /*may_share=*/true);
  TensorPartition by_tensors_ =
      partition_by_tensors(layout(), contexts_.size(), /*may_share=*/false);
  Partition by_tiles_ = partition_by_tiles(layout(), contexts_.size());
  ForkSafePtr<ThreadPool> thread_pool_{new ThreadPool(contexts_.size())};
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(Layout layout, int threads, Allocator allocator) {
  return std::make_unique<cpu::CpuBackend>(std::move(layout), threads, std::move(allocator));
}

}  // namespace gossip
