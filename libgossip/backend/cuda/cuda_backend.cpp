#include "compressors/cuda/device_codec.hpp"
#include "libgossip/backend/backend.hpp"
#include "libgossip/backend/cuda/pass_runner.hpp"
#include "libgossip/backend/cuda/staging_pool.hpp"
#include "libgossip/backend/cuda/table_uploader.hpp"
#include "libgossip/backend/cuda/vector_ops.hpp"

#include <fmt/format.h>

namespace gossip {
namespace cuda {
namespace {

class CudaBackend final : public Backend, private GradientMask {
 public:
  CudaBackend(Layout model, const BackendRequest& request)
      : Backend(std::move(model)),
        device_(request.device),
        stream_(request.stream),
        direct_(request.direct_transfers),
        memory_(device_, stream_, request.allocator) {
    check(cudaGetDeviceProperties(&properties_, device_.index), "asking for a GPU's properties");
  }

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{} ({}, {})", to_string(device_), std::data(properties_.name),
                       direct_ ? "CUDA-aware MPI" : "sent through pinned memory");
  }
  // The GPU's other users are unknown. If they leave too little memory, an allocation reports it.
  [[nodiscard]] std::size_t memory_share(int /*local_workers*/) const override {
    return properties_.totalGlobalMem;
  }
  [[nodiscard]] bool can_address(const void* memory) const override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, memory), "asking where memory is");
    return attributes.type == cudaMemoryTypeManaged ||
           (attributes.type == cudaMemoryTypeDevice && attributes.device == device_.index);
  }

  Buffer allocate(std::size_t bytes) override { return memory_.allocate(bytes); }
  Buffer allocate_shared(std::size_t bytes) override { return memory_.allocate_pinned(bytes); }
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    select(device_);
    if (from.size() <= TableUploader::max_table_bytes) return uploader_.upload(to, from);
    copy_bytes(to.data(), from.data(), from.size(), device_, stream_);
  }
  void download(std::span<std::byte> to, const Buffer& from) override {
    copy_bytes(to.data(), from.data(), to.size(), device_, stream_);
  }

  std::unique_ptr<Codec> make_codec(std::shared_ptr<const Compressor> compressor) override {
    return passes_.make_codec(std::move(compressor));
  }

  void run(Pass& pass) override {
    select(device_);
    passes_.run(pass);
  }

  double squared_norm(const Sum& sum) override {
    select(device_);
    sum_squares(tiling_, sum, squares_.as<double>().data());
    double total = 0;
    download(std::as_writable_bytes(std::span(&total, 1)), squares_);
    return total;
  }

  void find_clip_factor(const Buffer& factor, Vector values, double max_norm) override {
    select(device_);
    sum_squares(tiling_, values, squares_.as<double>().data());
    store_clip_factor(factor.as<float>().data(), squares_.as<double>().data(), max_norm, stream_);
  }

  void accumulate(const Buffer& total, const Buffer& part) override {
    select(device_);
    cuda::accumulate(total.as<float>(), part.as<float>().data(), stream_);
  }
  void round_to_halves(DataType format, const Buffer& halves, const Buffer& values) override {
    select(device_);
    cuda::round_to_halves(format, halves.as<std::uint16_t>().data(), values.as<float>(), stream_);
  }
  void widen_halves(DataType format, const Buffer& values, const Buffer& halves,
                    bool add) override {
    select(device_);
    cuda::widen_halves(format, values.as<float>(), halves.as<std::uint16_t>().data(), add, stream_);
  }
  void wait() override {
    select(device_);
    synchronize(stream_);
  }

  GradientMask* gradient_mask() override { return this; }

  TransferBuffer outbound(const Buffer& bytes) override { return staging_.outbound(bytes); }
  TransferBuffer inbound(const Buffer& bytes) override { return staging_.inbound(bytes); }
  void finish_inbound(const TransferBuffer& buffer) override { staging_.finish_inbound(buffer); }

 private:
  void apply(const Buffer& masked, float* const* table, const float* flag) override {
    select(device_);
    mask_gradients(masked.as<float*>(), table, flag, flag_on_host_.as<float>().data(), stream_);
    mask_applied_.record(stream_);
  }
  bool was_set() override {
    mask_applied_.wait();
    return flag_on_host_.as<float>()[0] != 0;
  }

  [[nodiscard]] Device device_of_messages(const Codec& codec) const override {
    const bool stays_on_host =
        static_cast<const DeviceCodec&>(codec).kind() == DeviceCodec::Kind::host;
    return stays_on_host ? Device::cpu() : device_;
  }

  Device device_;
  Stream stream_;
  bool direct_;
  StreamMemory memory_;
  cudaDeviceProp properties_{};
  Tiling tiling_{layout(), memory_};
  PassRunner passes_{*this, tiling_};
  Buffer squares_ = memory_.allocate((1 + tiling_.tiles()) * sizeof(double));
  StagingPool staging_{device_, stream_, direct_};
  TableUploader uploader_{memory_};
  Buffer flag_on_host_ = memory_.allocate_pinned(sizeof(float));
  Event mask_applied_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(Layout layout, const BackendRequest& request) {
  cuda::select(request.device);
  return std::make_unique<cuda::CudaBackend>(std::move(layout), request);
}

}  // namespace gossip
