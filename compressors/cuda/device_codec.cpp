#include "compressors/cuda/device_codec.hpp"

#include "compressors/built_in.hpp"
#include "compressors/formats/sparse.hpp"

namespace gossip::cuda {
namespace {

std::unique_ptr<DeviceCoder> coder_for(const CoderContext& context, formats::DenseScheme scheme) {
  return scheme.rounding ? make_coder(context, *scheme.rounding) : nullptr;
}

std::unique_ptr<DeviceCoder> coder_for(const CoderContext& context, const auto& scheme) {
  return make_coder(context, scheme);
}

}  // namespace

std::shared_ptr<const formats::Word> CoderContext::kept_counts(double fraction) const {
  std::vector<formats::Word> counts;
  for (std::size_t tensor = 0; tensor < tiling.layout().tensors(); ++tensor) {
    counts.push_back(formats::kept_count(fraction, tiling.layout().size(tensor)));
  }
  return tiling.table(counts);
}

DeviceCodec::DeviceCodec(std::shared_ptr<const Compressor> compressor, const Tiling& tiling)
    : Codec(std::move(compressor), tiling.layout()) {
  const auto* const built_in =
      dynamic_cast<const compressors::TiledCompressor*>(&this->compressor());
  if (built_in == nullptr) return;
  const CoderContext context{tiling, tiling.table(part_offsets())};
  coder_ = std::visit([&](const auto& scheme) { return coder_for(context, scheme); },
                      built_in->scheme());
  kind_ = coder_ ? Kind::kernels : Kind::plain;
}

}  // namespace gossip::cuda
