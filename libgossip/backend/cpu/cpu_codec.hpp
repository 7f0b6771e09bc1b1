#pragma once

#include "compressors/built_in.hpp"
#include "compressors/codec.hpp"

namespace gossip::cpu {

/// The units in which threads can share the work on a message, from finest to coarsest.
enum class Granularity {
  tiles,
  /// Threads can share a tensor, but must meet before they finish it. See `RangeEncoder`.
  ranges,
  tensors,
  model
};

class CpuCodec final : public Codec {
 public:
  CpuCodec(std::shared_ptr<const Compressor> shared, const Layout& layout, std::size_t threads)
      : Codec(std::move(shared), layout), coders_(threads) {}

  [[nodiscard]] Granularity granularity() const { return granularity_; }
  /// Returns the scheme if the message simply holds every element.
  [[nodiscard]] const std::optional<formats::DenseScheme>& dense() const { return dense_; }
  [[nodiscard]] bool is_sparse() const { return is_sparse_; }

  /// The stages of a pass are interleaved, so each needs its own coder on each thread.
  TileEncoder& next_encoder(std::size_t thread) {
    return coders_[thread].encoders.next([this] { return compressor().tile_encoder(); });
  }
  TileDecoder& next_decoder(std::size_t thread) {
    return coders_[thread].decoders.next([this] { return compressor().tile_decoder(); });
  }
  void reset_coders(std::size_t thread) {
    coders_[thread].encoders.used = coders_[thread].decoders.used = 0;
  }

 private:
  template <class Coder>
  struct Pool {
    std::vector<std::unique_ptr<Coder>> made;
    std::size_t used = 0;

    template <class Make>
    Coder& next(const Make& make) {
      if (used == made.size()) made.push_back(make());
      return *made[used++];
    }
  };
  struct Coders {
    Pool<TileEncoder> encoders;
    Pool<TileDecoder> decoders;
  };

  [[nodiscard]] Granularity find_granularity() const {
    // If lengths vary, a tensor's offset in the message depends on all the tensors before it.
    if (!fixed_size()) return Granularity::model;
    if (!compressors::is_built_in(compressor())) return Granularity::tensors;
    return dense_ || compressors::is_blockwise(compressor()) ? Granularity::tiles
                                                             : Granularity::ranges;
  }

  std::optional<formats::DenseScheme> dense_ = compressors::dense_scheme(compressor());
  bool is_sparse_ = compressor().traits().sparse;
  Granularity granularity_ = find_granularity();
  std::vector<Coders> coders_;
};

inline CpuCodec& codec_of(const Message& message) { return static_cast<CpuCodec&>(*message.codec); }

}  // namespace gossip::cpu
