#include "libgossip/model/bucket.hpp"

#include <algorithm>
#include <cmath>

namespace gossip {

Bucket::Bucket(Tensors& all_tensors, State& all_state, const std::vector<std::size_t>& bounds,
               std::size_t index, const BackendRequest& request)
    : tensors(all_tensors),
      state(all_state),
      index_(index),
      buckets_(bounds.size() - 1),
      first_(bounds[index]),
      parameters_(std::span(tensors.parameters()).subspan(first_, bounds[index + 1] - first_)) {
  if (buckets_ > 1) backend_ = make_backend(check_parameters(parameters_), request);
}

Vector Bucket::slice(Vector whole) const {
  if (whole.tensors != nullptr) {
    return {.tensors = whole.tensors + first_,
            .types = whole.types != nullptr ? whole.types + first_ : nullptr};
  }
  return {.flat = whole.at(first_, tensors.backend().layout().offset(first_))};
}

Buffer Bucket::buffer(const std::string& name, Lifetime lifetime) const {
  const std::size_t offset = tensors.backend().layout().offset(first_) * sizeof(float);
  return state.vector(name, lifetime).slice(offset, backend().layout().bytes());
}

Codec& Bucket::codec(const std::shared_ptr<const Compressor>& compressor) {
  if (!codec_) codec_ = backend().make_codec(compressor);
  return *codec_;
}

Codec& Bucket::lossless_codec() {
  if (!lossless_codec_) lossless_codec_ = backend().make_codec(make_compressor("none"));
  return *lossless_codec_;
}

Cuts cut_evenly(const Layout& layout, int count) {
  Cuts candidates;
  for (std::size_t i = 0; i < layout.tensors(); ++i) {
    if (layout.size(i) > 0 && layout.offset(i) > 0) candidates.push_back(i);
  }
  const auto parts = std::min<std::ptrdiff_t>(count, std::ssize(candidates) + 1);
  Cuts cuts;
  auto next = candidates.begin();
  for (std::ptrdiff_t part = 1; part < parts; ++part) {
    const auto distance = [&](std::size_t tensor) {
      return std::abs(static_cast<std::ptrdiff_t>(layout.offset(tensor)) * parts -
                      static_cast<std::ptrdiff_t>(layout.elements()) * part);
    };
    // Each later cut needs a candidate of its own.
    next = std::ranges::min_element(next, candidates.end() - (parts - 1 - part), {}, distance);
    cuts.push_back(*next++);
  }
  return cuts;
}

Model::Model(Tensors& tensors, const BackendRequest& request, const Cuts& cuts,
             std::size_t first_tensor)
    : state(tensors.backend()), whole(tensors, state, {0, tensors.size()}, 0, request) {
  const auto first_cut = std::ranges::upper_bound(cuts, first_tensor);
  std::vector<std::size_t> bounds{0};
  for (auto cut = first_cut; cut != cuts.end() && *cut < first_tensor + tensors.size(); ++cut) {
    bounds.push_back(*cut - first_tensor);
  }
  bounds.push_back(tensors.size());
  for (std::size_t i = 0; i + 1 < bounds.size(); ++i) {
    buckets.emplace_back(tensors, state, bounds, i, request).number = first_cut - cuts.begin() + i;
  }
}

}  // namespace gossip
