#include "compressors/built_in.hpp"
#include "libgossip/algorithms/built_in.hpp"
#include "libgossip/exchange/shared_window.hpp"

#include <gossip/experimental/encoder.hpp>

namespace gossip {

Encoder::Encoder(Context& context)
    : context_(context),
      seed_(context.plan.options.seed),
      can_overwrite_(compressors::dense_scheme(*context.plan.compressor) ||
                     compressors::is_int8(*context.plan.compressor)) {
  const std::size_t index = context.encoders_++;
  codec_ = &context.bucket.codec(context.plan.compressor,
                                 context.claim("compressor." + std::to_string(index)));
  if (index > 0) seed_ = Random(seed_).bits(index);
}

Codec& Encoder::codec(bool lossless) const {
  return lossless ? context_.bucket.lossless_codec() : *codec_;
}

void Encoder::prepare(Message& message, std::int64_t round, bool lossless) {
  const bool is_in_place = can_overwrite_ && message.codec == &codec(lossless);
  if (!is_in_place && context_.pass.decodes(message)) context_.run();
  // Tensors keep their number in the model, so their random draws do not depend on the buckets.
  context_.model_backend_.prepare_message(
      message, codec(lossless), {seed_, context_.plan.worker, round, context_.bucket.first()});
}

void Encoder::place(Message& message, std::int64_t round, bool lossless) {
  SharedWindow* const window = context_.channels_.window.get();
  if (window == nullptr || lossless) return;  // An uncompressed message would not fit.
  const Buffer slot = window->acquire(context_.channels_.data, {"gossip round", round});
  message = {.codec = codec_, .bytes = slot, .origin = {}, .window = window};
}

void Encoder::encode(Message& message, std::int64_t round, const Sum& value, bool lossless) {
  prepare(message, round, lossless);
  if (!lossless) context_.monitor.check_fp16_range(context_.pass, value);
  context_.pass.encode(message, value);
  context_.run();
}

}  // namespace gossip
