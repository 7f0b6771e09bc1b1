#include "compressors/cuda/device_codec.hpp"
#include "libgossip/kernels/backend.hpp"
#include "libgossip/kernels/cuda/courier.hpp"
#include "libgossip/kernels/cuda/elementwise.hpp"
#include "libgossip/kernels/cuda/norms.hpp"
#include "libgossip/kernels/cuda/ranges.hpp"

#include <fmt/format.h>

namespace gossip {
namespace cuda {
namespace {

using Kind = DeviceCodec::Kind;

DeviceCodec& codec_of(const Message& message) { return static_cast<DeviceCodec&>(*message.codec); }

/// Runs a compressor that has only host code, by taking whole models to the host and back.
class HostDetour {
 public:
  explicit HostDetour(Backend& device) : device_(device) {}

  [[nodiscard]] Backend& cpu() const { return *cpu_; }
  /// What `encode` reads and `decode` writes.
  [[nodiscard]] Vector values() const { return flat(on_device_); }

  void encode(Message& message) {
    device_.download(on_host_.as(), on_device_);
    Message staged = for_cpu(message);
    pass_.encode(staged, flat(on_host_));
    cpu_->run(pass_);
    message.size = staged.size;
  }

  void decode(const Message& message) {
    const Message staged = for_cpu(message);
    pass_.assign(flat(on_host_), {});
    pass_.decode_add(flat(on_host_), 1, staged);
    cpu_->run(pass_);
    device_.upload(on_device_, on_host_.as());
  }

 private:
  static Message for_cpu(const Message& message) {
    return {codec_of(message).on_host.get(), message.bytes, message.size, message.origin};
  }

  Backend& device_;
  std::unique_ptr<Backend> cpu_ = make_cpu_backend(device_.layout());
  Buffer on_host_ = Buffer::on_host(device_.layout().bytes());
  Buffer on_device_ = device_.allocate(device_.layout().bytes());
  Pass pass_;
};

class CudaBackend final : public Backend {
 public:
  CudaBackend(Layout model, const BackendRequest& request)
      : Backend(std::move(model)),
        device_(request.device),
        stream_(request.stream),
        direct_(request.direct_transfers) {
    check(cudaGetDeviceProperties(&properties_, device_.index), "asking for a GPU's properties");
  }

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] std::string description() const override {
    return fmt::format("{} ({}, {})", to_string(device_), std::data(properties_.name),
                       direct_ ? "CUDA-aware MPI" : "sent through pinned memory");
  }
  // Who else is on this GPU is not known; if they leave too little, an allocation says so.
  [[nodiscard]] std::size_t memory_share(int /*local_workers*/) const override {
    return properties_.totalGlobalMem;
  }
  [[nodiscard]] bool can_address(const void* memory) const override {
    cudaPointerAttributes attributes{};
    check(cudaPointerGetAttributes(&attributes, memory), "asking where memory is");
    return attributes.type == cudaMemoryTypeManaged ||
           (attributes.type == cudaMemoryTypeDevice && attributes.device == device_.index);
  }

  Buffer allocate(std::size_t bytes) override { return cuda::allocate(device_, bytes, stream_); }
  Buffer allocate_shared(std::size_t bytes) override {
    select(device_);
    return allocate_pinned(bytes);
  }
  void upload(const Buffer& to, std::span<const std::byte> from) override {
    constexpr std::size_t largest_table = std::size_t{1} << 20;
    select(device_);
    if (from.size() <= largest_table) return courier_.upload(to, from);
    copy_bytes(to.data(), from.data(), from.size(), device_, stream_);
  }
  void download(std::span<std::byte> to, const Buffer& from) override {
    copy_bytes(to.data(), from.data(), to.size(), device_, stream_);
  }

  std::unique_ptr<Codec> make_codec(std::shared_ptr<const Compressor> compressor) override {
    auto codec = std::make_unique<DeviceCodec>(compressor, tiling_);
    if (codec->kind() == Kind::host) {
      if (!detour_) detour_.emplace(*this);
      codec->on_host = detour_->cpu().make_codec(std::move(compressor));
    }
    return codec;
  }

  void run(Pass& pass) override {
    select(device_);
    for (const Stage& stage : pass.stages()) {
      std::visit([this](const auto& each) { queue(each); }, stage);
    }
    fused_.flush();
    pass.clear();
  }

  double squared_norm(const Sum& sum) override {
    select(device_);
    sum_squares(tiling_, sum, squares_.as<double>().data());
    double total = 0;
    download(std::as_writable_bytes(std::span(&total, 1)), squares_);
    return total;
  }

  void clip(Vector target, Vector values, double max_norm) override {
    select(device_);
    sum_squares(tiling_, values, squares_.as<double>().data());
    cuda::clip(tiling_, target, values, squares_.as<double>().data(), max_norm);
  }

  void accumulate(const Buffer& total, const Buffer& part) override {
    cuda::accumulate(total.as<float>(), part.as<float>().data(), stream_);
  }
  void round_to_halves(formats::Half format, const Buffer& halves, const Buffer& values) override {
    cuda::round_to_halves(format, halves.as<std::uint16_t>().data(), values.as<float>(), stream_);
  }
  void widen_halves(formats::Half format, const Buffer& values, const Buffer& halves,
                    bool add) override {
    cuda::widen_halves(format, values.as<float>(), halves.as<std::uint16_t>().data(), add, stream_);
  }
  void wait() override { synchronize(stream_); }

  Parcel outbound(const Buffer& bytes) override { return courier_.outbound(bytes); }
  Parcel inbound(const Buffer& bytes) override { return courier_.inbound(bytes); }
  void land(const Parcel& parcel) override { courier_.land(parcel); }

 private:
  Buffer allocate_message(const Codec& codec) override {
    const bool stays_on_host = static_cast<const DeviceCodec&>(codec).kind() == Kind::host;
    return stays_on_host ? Buffer::on_host(codec.capacity()) : allocate(codec.capacity());
  }

  void queue(const stages::Assign& stage) { fused_.add(stage); }
  void queue(const stages::Sgd& stage) { fused_.add(stage); }
  void queue(const stages::Adam& stage) { fused_.add(stage); }
  void queue(const stages::Flow& stage) { fused_.add(stage); }
  void queue(const stages::CheckRange& stage) { fused_.add(stage); }

  void queue(const stages::Encode& stage) {
    Message& message = *stage.message;
    const DeviceCodec& codec = codec_of(message);
    message.size = codec.capacity();
    if (codec.kind() == Kind::plain)
      return fused_.add(stages::Assign{flat(message.bytes), stage.sum});
    if (codec.kind() == Kind::host) fused_.add(stages::Assign{detour_->values(), stage.sum});
    fused_.flush();
    if (codec.kind() == Kind::host) return detour_->encode(message);
    codec.coder().encode(message, stage.sum);
  }

  void queue(const stages::DecodeAdd& stage) {
    const auto [target, scale, message] = stage;
    const DeviceCodec& codec = codec_of(*message);
    if (codec.kind() == Kind::kernels) {
      // Where it can, it goes first, so that the stages around it share one trip through memory.
      if (fused_.touches(target)) fused_.flush();
      return codec.coder().decode_add(target, scale, *message);
    }
    if (codec.kind() == Kind::host) {
      fused_.flush();
      detour_->decode(*message);
    }
    const Vector decoded = codec.kind() == Kind::host ? detour_->values() : flat(message->bytes);
    fused_.add(stages::Assign{target, target + scale * decoded});
  }

  Device device_;
  Stream stream_;
  bool direct_;
  cudaDeviceProp properties_{};
  Tiling tiling_{layout(), device_, stream_};
  FusedStages fused_{tiling_};
  Buffer squares_ = cuda::allocate(device_, (1 + tiling_.tiles()) * sizeof(double), stream_);
  Courier courier_{device_, stream_, direct_};
  std::optional<HostDetour> detour_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(Layout layout, const BackendRequest& request) {
  cuda::select(request.device);
  return std::make_unique<cuda::CudaBackend>(std::move(layout), request);
}

}  // namespace gossip
