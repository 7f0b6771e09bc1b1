// `qsgd` rounds each element stochastically to one of s levels of its block's norm.
#include "compressors/built_in.hpp"
#include "compressors/host/plane_decoder.hpp"
#include "compressors/host/plane_encoder.hpp"

#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <bit>

namespace gossip::compressors {
namespace {

using namespace formats;

class QsgdEncoder final : public PlaneEncoder {
 public:
  explicit QsgdEncoder(const PlaneScheme& scheme)
      : PlaneEncoder(scheme, simd::Norm::squares), rule_(scheme.rule) {}

 private:
  float scale_of(Word block, double squares) override {
    if (factors_.size() <= block) factors_.resize(format.blocks());
    factors_[block] = rule_.factor(squares);
    return rule_.unit(squares, format.block_size(block));
  }
  void pack(std::size_t first, std::span<const float> tile) override {
    tile_factors_.broadcast(factors_.data(), format.block, first, tile.size());
    simd::pack_levels(tile, tile_factors_, Dither(random), static_cast<Word>(first), format.planes,
                      planes(first));
  }

  TileScales tile_factors_;
  QsgdRule rule_;
  std::vector<float> factors_;
};

class Qsgd final : public TiledCompressor<PlaneScheme, QsgdEncoder, PlaneDecoder> {
 public:
  Qsgd(Word bits, Word block, QsgdRule rule)
      : TiledCompressor(
            fmt::format("qsgd:{}{}{}", bits, block_suffix(block), rule.unbiased ? ":unbiased" : ""),
            {block, bits, rule}) {}

  // The noise is proportional to sqrt(d)/s for d elements and s levels. The proxy has the same
  // noise on 256 elements, so its s may be any real number of at least 1.
  [[nodiscard]] Stability stability(std::size_t elements) const override {
    const QsgdRule rule = settings().rule;
    const double noise = std::sqrt(std::min<std::size_t>(elements, settings().block)) / rule.levels;
    const double levels = std::clamp(16 / noise, 1.0, 65535.0);
    const auto bits = 1 + static_cast<Word>(std::bit_width(static_cast<Word>(std::ceil(levels))));
    return {std::make_shared<Qsgd>(bits, max_tensor_size, QsgdRule{levels, rule.unbiased}),
            std::min(1.0, 16 / noise)};
  }
};

double levels_of(std::int64_t bits) { return (1 << (bits - 1)) - 1; }

/// Papers give QSGD's number of levels, so the error for a number out of range converts it to bits.
Word take_bits(Spec& spec) {
  const std::optional<std::int64_t> given = parse_integer(spec.take().value_or(""));
  if (given && *given >= 2 && *given <= 17) return static_cast<Word>(*given);
  const std::string rule =
      "the argument must be the bits per element, from 2 to 17, and B bits give 2^(B-1) - 1 levels";
  if (!given || *given < 1) spec.fail(rule);
  const auto bits = std::min(17L, 1 + std::lround(std::log2(static_cast<double>(*given) + 1)));
  spec.fail(fmt::format("{}; if {} is the number of levels, use 'qsgd:{}', which has {}", rule,
                        *given, bits, levels_of(bits)));
}

}  // namespace

CompressorPtr qsgd(Spec& spec) {
  const bool unbiased = spec.take_flag("unbiased");
  const Word bits = take_bits(spec);
  return std::make_shared<Qsgd>(bits, take_block(spec), QsgdRule{levels_of(bits), unbiased});
}

}  // namespace gossip::compressors
