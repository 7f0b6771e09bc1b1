#pragma once

#include <gossip/experimental/context.hpp>

namespace gossip {

/// Applies the job's compressor to one sequence of values, such as the x - h of each round. An
/// algorithm that sends two vectors in a round needs two encoders, because each has its own random
/// numbers and its own compressor state. Create them in the algorithm's constructor.
class Encoder {
 public:
  explicit Encoder(Context& context);

  /// Runs the pass, and in the same trip through memory sets message = C(value). No transfer may be
  /// using the message. With `lossless`, the value is not compressed.
  void encode(Message& message, std::int64_t round, const Sum& value, bool lossless = false);
  /// Gives the message all that `encode` does but its contents, so that those can be loaded.
  void prepare(Message& message, std::int64_t round, bool lossless = false);
  /// This is for the library's own use. It moves the message to the context's shared window, if
  /// there is one, for the `encode` that follows.
  void place(Message& message, std::int64_t round, bool lossless);

 private:
  [[nodiscard]] Codec& codec(bool lossless) const;

  Context& context_;
  Codec* codec_ = nullptr;
  std::uint64_t seed_;
  /// Each element has a fixed position and decodes without the origin, so one pass may read a
  /// message and then overwrite it.
  bool can_overwrite_;
};

}  // namespace gossip
