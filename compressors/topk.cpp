// `topk` sends the k elements of largest magnitude, with their indices.
#include "compressors/built_in.hpp"
#include "compressors/formats/sparse.hpp"
#include "compressors/host/sparse_decoder.hpp"
#include "compressors/host/topk_indices.hpp"
#include "compressors/host/topk_selection.hpp"
#include "compressors/range_encoder.hpp"
#include "core/layout.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace gossip::compressors {
namespace {

using namespace formats;

class TopkEncoder final : public RangeEncoder {
 public:
  explicit TopkEncoder(TopkScheme scheme) : scheme_(scheme) {}

  void begin(std::size_t elements, std::span<std::byte> message,
             const MessageOrigin& origin) override {
    format_ = scheme_.format(static_cast<Word>(elements));
    message_ = message;
    guess_ = &guesses_[origin.tensor];
    selection_.begin(format_.kept, guess_->floor());
  }

  void observe(std::size_t first, std::span<const float> tile) override {
    selection_.observe(first, tile);
  }

  std::size_t finish_range(Encoders all, TileSource& source) override {
    if (this == all.front()) {
      const Encoders others = all.subspan(1);
      for (RangeEncoder* other : others) selection_.append(as_topk(other).selection_);
      write_message(source);
      // The selection is exact only if all encoders start from the same floor.
      for (RangeEncoder* other : others) *as_topk(other).guess_ = *guess_;
    }
    return format_.words() * sizeof(Word);
  }

 private:
  static TopkEncoder& as_topk(RangeEncoder* encoder) { return static_cast<TopkEncoder&>(*encoder); }

  void write_message(TileSource& source) {
    if (selection_.finish()) {
      guess_->record_hit(selection_.threshold(), selection_.considered(), format_.kept);
    } else {
      selection_.begin(format_.kept, TopkSelection::no_floor);
      for_each_tile(format_.elements, [&](std::size_t first, std::size_t count) {
        selection_.observe(first, source.tile(first, count));
      });
      selection_.finish();
      guess_->record_miss(selection_.threshold());
    }
    std::copy_n(selection_.values().data(), format_.kept, field<float>(message_.data(), 0));
    write_topk_indices(format_, selection_.indices(), message_.data());
  }

  TopkScheme scheme_;
  TopkFormat format_{1, 1};
  std::span<std::byte> message_;
  TopkSelection selection_;
  std::unordered_map<std::size_t, FloorGuess> guesses_;  // The key is the tensor's index.
  FloorGuess* guess_ = nullptr;
};

class Topk final : public TiledCompressor<TopkScheme, TopkEncoder, SparseDecoder<TopkIndices>> {
 public:
  explicit Topk(double fraction) : TiledCompressor(fmt::format("topk:{}", fraction), {fraction}) {}

  [[nodiscard]] Stability stability(std::size_t /*elements*/) const override {
    const double proxy_fraction = std::max(settings().fraction, min_trial_fraction);
    return {std::make_shared<Topk>(proxy_fraction), settings().fraction / proxy_fraction};
  }
};

}  // namespace

CompressorPtr topk(Spec& spec) { return std::make_shared<Topk>(take_fraction(spec)); }

}  // namespace gossip::compressors
