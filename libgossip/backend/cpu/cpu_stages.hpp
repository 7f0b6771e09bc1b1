#pragma once

#include "compressors/host/half_kernels.hpp"
#include "core/vector_kernels.hpp"
#include "libgossip/backend/cpu/cpu_codec.hpp"
#include "libgossip/backend/cpu/optimizer_kernels.hpp"
#include "libgossip/backend/cpu/prefetcher.hpp"

#include <array>
#include <atomic>

// These run the stages of a pass, one tile at a time.
namespace gossip::cpu {

/// A tensor of bfloat16 or float16 elements.
struct Halves {
  DataType type = DataType::float32;
  std::uint16_t* data = nullptr;
};

struct Tensor {
  std::size_t index;
  std::size_t offset;
  std::size_t size;

  /// Returns the address of this tensor's element `first`, or null if the vector lacks the tensor.
  [[nodiscard]] float* in(Vector vector, std::size_t first = 0) const {
    float* const values = vector.at(index, offset);
    return values == nullptr ? nullptr : values + first;
  }
  /// The data is null unless the vector has this tensor in 16 bits.
  [[nodiscard]] Halves halves_in(Vector vector) const {
    const DataType type = vector.type_of(index);
    if (type == DataType::float32) return {};
    return {type, reinterpret_cast<std::uint16_t*>(in(vector))};
  }
  /// Returns the offset of this tensor's part of the message. `last_end` is the end of the previous
  /// part that this thread handled.
  [[nodiscard]] std::size_t start_in(const Message& message, std::size_t last_end) const {
    return message.codec->fixed_size() ? message.codec->part_offsets()[index] : last_end;
  }
  [[nodiscard]] MessageOrigin origin_in(const Message& message) const {
    MessageOrigin origin = message.origin;
    origin.tensor += index;
    return origin;
  }
};

struct Scratch {
  using Tile = std::array<float, tile_size>;

  alignas(cache_line) Tile sum;
  std::array<Tile, Sum::max_terms> widened_terms;
  Prefetcher prefetcher;

  /// Has the tensor's part of each vector prefetched.
  void prefetch(const Tensor& tensor, std::initializer_list<Vector> vectors) {
    if (!prefetcher.is_enabled()) return;
    for (const Vector vector : vectors) {
      if (const std::uint16_t* halves = tensor.halves_in(vector).data) {
        prefetcher.add(halves);
      } else {
        prefetcher.add(tensor.in(vector));
      }
    }
  }
};

/// Evaluates a Sum on the tiles of one tensor.
class TensorSum final : public TileSource {
 public:
  void bind(const Sum& sum, const Tensor& tensor, Scratch& scratch) {
    scratch_ = &scratch;
    count_ = 0;
    for (const auto& [scale, vector] : std::span(sum.terms, sum.count)) {
      if (const float* values = tensor.in(vector))
        terms_[count_++] = {scale, values, tensor.halves_in(vector)};
      scratch.prefetch(tensor, {vector});
    }
  }

  /// Returns true if every vector of the sum lacks the tensor.
  [[nodiscard]] bool is_absent() const { return count_ == 0; }

  void evaluate(std::size_t first, std::span<float> target) const {
    std::array<simd::Scaled, Sum::max_terms> terms{};
    for (std::size_t i = 0; i < count_; ++i)
      terms[i] = {terms_[i].scale, values_of(i, first, target.size())};
    simd::combine({terms.data(), count_}, target);
  }

  std::span<const float> tile(std::size_t first, std::size_t count) override {
    if (count_ == 1 && terms_[0].scale == 1) return {values_of(0, first, count), count};
    evaluate(first, {scratch_->sum.data(), count});
    return {scratch_->sum.data(), count};
  }

 private:
  struct Term {
    float scale;
    const float* values;
    Halves halves;
  };

  [[nodiscard]] const float* values_of(std::size_t term, std::size_t first,
                                       std::size_t count) const {
    const auto [type, halves] = terms_[term].halves;
    if (halves == nullptr) return terms_[term].values + first;
    float* const widened = scratch_->widened_terms[term].data();
    simd::widen_halves(type, halves + first, {widened, count});
    return widened;
  }

  std::array<Term, Sum::max_terms> terms_{};
  std::size_t count_ = 0;
  Scratch* scratch_ = nullptr;
};

// A runner executes one stage. `begin` is called for each tensor, and then `run` for each of its
// tiles. An EncodeRunner also needs `finish` after the thread's last tile, and then `close` on the
// thread that has the tensor's last tile.

struct AssignRunner {
  const stages::Assign* stage;
  Sum scaled = factor_at(stage->factor) * stage->sum;
  TensorSum sum{};
  float* target = nullptr;
  const float* where = nullptr;

  void begin(const Tensor& tensor, Scratch& scratch) {
    sum.bind(scaled, tensor, scratch);
    target = tensor.in(stage->target);
    where = tensor.in(stage->where);
    scratch.prefetch(tensor, {stage->target, stage->where});
  }
  void run(std::size_t first, std::size_t count) {
    if (where == nullptr) return sum.evaluate(first, {target + first, count});
    simd::copy_where(where + first, sum.tile(first, count).data(), {target + first, count});
  }
};

struct SgdRunner {
  const stages::Sgd* stage;
  Sum clipped = factor_at(stage->gradient_factor) * stage->g;
  Tensor tensor{};
  TensorSum g{};
  simd::SgdSettings settings{};

  void begin(const Tensor& next, Scratch& scratch) {
    tensor = next;
    g.bind(clipped, tensor, scratch);
    if (!g.is_absent()) scratch.prefetch(tensor, {stage->target, stage->z, stage->m});
    const TensorOptions own = stage->tensor_options[tensor.index];
    settings = {stage->lr * own.lr_factor, own.weight_decay, own.momentum, stage->nesterov,
                stage->gradient_weight};
  }
  void run(std::size_t first, std::size_t count) {
    if (g.is_absent()) return;
    simd::sgd_step({tensor.in(stage->target, first), count}, tensor.in(stage->z, first),
                   g.tile(first, count).data(), tensor.in(stage->m, first), settings);
  }
};

struct AdamRunner {
  const stages::Adam* stage;
  Sum clipped = factor_at(stage->gradient_factor) * stage->g;
  Tensor tensor{};
  TensorSum g{};
  simd::AdamSettings settings{};

  void begin(const Tensor& next, Scratch& scratch) {
    tensor = next;
    g.bind(clipped, tensor, scratch);
    if (!g.is_absent()) scratch.prefetch(tensor, {stage->target, stage->z});
    const TensorOptions own = stage->tensor_options[tensor.index];
    settings = {stage->lr * own.lr_factor, own.weight_decay, own.adam_decays(stage->decoupled),
                stage->corrections[tensor.index], stage->gradient_weight};
  }
  void run(std::size_t first, std::size_t count) {
    if (g.is_absent()) return;
    simd::adam_step({tensor.in(stage->target, first), count}, tensor.in(stage->z, first),
                    g.tile(first, count).data(), tensor.in(stage->m, first),
                    tensor.in(stage->v, first), settings);
  }
};

struct FlowRunner {
  const stages::Flow* stage;
  Tensor tensor{};

  void begin(const Tensor& next, Scratch& scratch) {
    tensor = next;
    scratch.prefetch(tensor, {stage->z, stage->in, stage->out});
  }
  void run(std::size_t first, std::size_t count) const {
    simd::add_flow({tensor.in(stage->z, first), count}, tensor.in(stage->in, first),
                   tensor.in(stage->out, first), stage->weights);
  }
};

struct EncodeRunner {
  const stages::Encode* stage;
  std::size_t thread;
  Message* message = stage->message;
  TileEncoder* encoder = &codec_of(*message).next_encoder(thread);
  std::size_t offset = message->codec->first_offset();
  TensorSum sum{};

  void begin(const Tensor& tensor, Scratch& scratch) {
    offset = tensor.start_in(*message, offset);
    if (tensor.size == 0) return;
    sum.bind(stage->sum, tensor, scratch);
    encoder->begin(tensor.size, message->codec->room(message->bytes.as(), tensor.index, offset),
                   tensor.origin_in(*message));
  }
  void run(std::size_t first, std::size_t count) {
    encoder->observe(first, sum.tile(first, count));
  }
  /// Returns the length of the tensor's part.
  std::size_t finish(const Tensor& tensor) { return tensor.size == 0 ? 0 : encoder->finish(sum); }
  void close(const Tensor& tensor, std::size_t length) {
    message->codec->close_part(message->bytes.as(), tensor.index, length, offset);
    if (tensor.index + 1 == message->codec->tensors()) message->size = offset;
  }
};

struct DecodeRunner {
  const stages::DecodeAdd* stage;
  std::size_t thread;
  const Message* message = stage->message;
  TileDecoder* decoder = &codec_of(*message).next_decoder(thread);
  // The size is read now, because a later stage may encode into the same message.
  std::size_t size = message->size;
  std::size_t offset = message->codec->first_offset();
  float* target = nullptr;

  void begin(const Tensor& tensor, Scratch& scratch) {
    if (tensor.size == 0) return;
    offset = tensor.start_in(*message, offset);
    target = tensor.in(stage->target);
    const auto bytes = message->bytes.as().first(size);
    const CpuCodec& codec = codec_of(*message);
    const std::span<const std::byte> part = codec.next_part(bytes, tensor.index, offset);
    decoder->begin(tensor.size, part, tensor.origin_in(*message));
    if (!codec.is_sparse()) scratch.prefetcher.add(target);
    // The other messages are small, and their decoders prefetch them.
    if (const auto& dense = codec.dense(); dense && dense->rounding) {
      scratch.prefetcher.add(formats::field<std::uint16_t>(part.data(), 0));
    } else if (dense) {
      scratch.prefetcher.add(formats::field<float>(part.data(), 0));
    }
  }
  void run(std::size_t first, std::size_t count) const {
    decoder->add(first, stage->scale, {target + first, count});
  }
};

struct CheckRangeRunner {
  const stages::CheckRange* stage;
  TensorSum sum{};

  void begin(const Tensor& tensor, Scratch& scratch) { sum.bind(stage->sum, tensor, scratch); }
  void run(std::size_t first, std::size_t count) {
    if (!is_out_of_range(simd::largest_magnitude(sum.tile(first, count)), stage->limit)) return;
    const std::atomic_ref found_in(*stage->found_in);
    if (found_in < 0) found_in = stage->step;
  }
};

struct WidenRunner {
  const stages::Widen* stage;
  Halves halves{};
  float* master = nullptr;

  void begin(const Tensor& tensor, Scratch& scratch) {
    halves = tensor.halves_in(stage->halves);
    master = tensor.in(stage->master);
    if (halves.data != nullptr) scratch.prefetch(tensor, {stage->halves, stage->master});
  }
  void run(std::size_t first, std::size_t count) const {
    if (halves.data == nullptr) return;
    simd::widen_changed_halves(halves.type, halves.data + first, {master + first, count});
  }
};

struct NarrowRunner {
  const stages::Narrow* stage;
  Tensor tensor{};

  void begin(const Tensor& next, Scratch& /*scratch*/) { tensor = next; }
  void run(std::size_t first, std::size_t count) const {
    const auto [type, halves] = tensor.halves_in(stage->halves);
    if (halves == nullptr) return;
    simd::round_to_half(type, {tensor.in(stage->master, first), count}, halves + first);
  }
};

using Runner = std::variant<AssignRunner, SgdRunner, AdamRunner, FlowRunner, EncodeRunner,
                            DecodeRunner, CheckRangeRunner, WidenRunner, NarrowRunner>;

inline Runner runner_for(const Stage& stage, std::size_t thread) {
  if (const auto* assign = std::get_if<stages::Assign>(&stage)) return AssignRunner{assign};
  if (const auto* sgd = std::get_if<stages::Sgd>(&stage)) return SgdRunner{sgd};
  if (const auto* adam = std::get_if<stages::Adam>(&stage)) return AdamRunner{adam};
  if (const auto* flow = std::get_if<stages::Flow>(&stage)) return FlowRunner{flow};
  if (const auto* encode = std::get_if<stages::Encode>(&stage)) return EncodeRunner{encode, thread};
  if (const auto* check = std::get_if<stages::CheckRange>(&stage)) return CheckRangeRunner{check};
  if (const auto* widen = std::get_if<stages::Widen>(&stage)) return WidenRunner{widen};
  if (const auto* narrow = std::get_if<stages::Narrow>(&stage)) return NarrowRunner{narrow};
  return DecodeRunner{&std::get<stages::DecodeAdd>(stage), thread};
}

}  // namespace gossip::cpu
