#include "core/layout.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {

Layout::Layout(const std::vector<std::size_t>& sizes) {
  for (const std::size_t size : sizes) {
    if (size > max_tensor_size) {
      throw InputError(fmt::format("tensor {} has {} elements and the limit is {}; split it",
                                   tensors(), size, max_tensor_size));
    }
    offsets_.push_back(offsets_.back() + size);
    largest_ = std::max(largest_, size);
  }
}

}  // namespace gossip
