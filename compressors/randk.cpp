// `randk` sends k random elements. The receiver draws the same indices, so only values are sent.
#include "compressors/built_in.hpp"
#include "compressors/formats/sparse.hpp"
#include "compressors/host/sparse_decoder.hpp"
#include "compressors/range_encoder.hpp"

#include <fmt/format.h>

#include <numeric>

namespace gossip::compressors {
namespace {

using namespace formats;

/// The `Indices` of an IndexCursor.
class RandkIndices {
 public:
  RandkIndices(Word elements, Word kept, const std::byte* /*message*/, const MessageOrigin& origin)
      : positions_(elements, kept, origin.random()), kept_(kept) {}

  Word seek(Word first) {
    for (Word end = first == 0 ? 0 : kept_; next_ < end;) {
      const Word middle = std::midpoint(next_, end);
      if (positions_.at(middle) < first) {
        next_ = middle + 1;
      } else {
        end = middle;
      }
    }
    return next_;
  }

  void read(std::span<Word> batch) {
    const RandomPositions positions = positions_;  // The batch cannot alias a local copy.
    Word j = std::exchange(next_, next_ + static_cast<Word>(batch.size()));
    for (Word& index : batch) index = positions.at(j++);
  }

 private:
  RandomPositions positions_;
  Word kept_;
  Word next_ = 0;
};

class RandkEncoder final : public RangeEncoder {
 public:
  explicit RandkEncoder(RandkScheme scheme) : scheme_(scheme) {}

  void begin(std::size_t elements, std::span<std::byte> message,
             const MessageOrigin& origin) override {
    kept_ = kept_count(scheme_.fraction, elements);
    gain_ = scheme_.unbiased ? static_cast<float>(static_cast<double>(elements) / kept_) : 1;
    values_ = field<float>(message.data(), 0);
    indices_.begin(elements, kept_, nullptr, origin);
  }
  void observe(std::size_t first, std::span<const float> tile) override {
    indices_.for_each_in_tile(first, tile.size(), [&](std::size_t j, std::size_t offset) {
      values_[j] = gain_ * tile[offset];
    });
  }
  std::size_t finish_range(Encoders /*all*/, TileSource& /*source*/) override {
    return kept_ * sizeof(float);
  }

 private:
  RandkScheme scheme_;
  Word kept_ = 0;
  float gain_ = 1;
  float* values_ = nullptr;
  IndexCursor<RandkIndices> indices_;
};

class Randk final : public TiledCompressor<RandkScheme, RandkEncoder, SparseDecoder<RandkIndices>> {
 public:
  Randk(double fraction, bool unbiased)
      : TiledCompressor(fmt::format("randk:{}{}", fraction, unbiased ? ":unbiased" : ""),
                        {fraction, unbiased}) {}

  [[nodiscard]] Stability stability(std::size_t /*elements*/) const override {
    const double proxy_fraction = std::max(settings().fraction, min_trial_fraction);
    return {std::make_shared<Randk>(proxy_fraction, settings().unbiased),
            settings().fraction / proxy_fraction};
  }
};

}  // namespace

CompressorPtr randk(Spec& spec) {
  const bool unbiased = spec.take_flag("unbiased");
  return std::make_shared<Randk>(take_fraction(spec), unbiased);
}

}  // namespace gossip::compressors
