#pragma once

#include <gossip/device.hpp>

#include <cstddef>
#include <span>
#include <type_traits>

namespace gossip {

/// Contiguous float32 memory that someone else owns, and the device that it is on.
template <class Float>
struct BasicView {
  Float* data = nullptr;
  std::size_t size = 0;
  Device device;

  BasicView() = default;
  BasicView(Float* first, std::size_t count, Device where = Device::cpu())
      : data(first), size(count), device(where) {}

  /// Views a vector, array or span in host memory.
  template <class Range, class = std::enable_if_t<std::is_convertible_v<Range&, std::span<Float>>>>
  BasicView(Range& range) : BasicView(std::span<Float>(range)) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Float*>>>
  BasicView(std::span<Other> span) : data(span.data()), size(span.size()) {}

  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Float*>>>
  BasicView(const BasicView<Other>& other) : BasicView(other.data, other.size, other.device) {}
};

using View = BasicView<float>;
using ConstView = BasicView<const float>;

}  // namespace gossip
