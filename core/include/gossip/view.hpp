#pragma once

#include <gossip/device.hpp>

#include <cstddef>
#include <cstdint>
#include <span>
#include <type_traits>

namespace gossip {

/// A non-owning view of contiguous float32 memory on a device. The memory must outlive every use.
template <class Float>
struct BasicView {
  Float* data = nullptr;
  std::size_t size = 0;
  Device device;

  BasicView() = default;
  /// Views `count` elements from `first` on.
  BasicView(Float* first, std::size_t count, Device where = Device::cpu())
      : data(first), size(count), device(where) {}

  /// Views a vector, array or span in host memory.
  template <class Range, class = std::enable_if_t<std::is_convertible_v<Range&, std::span<Float>>>>
  BasicView(Range& range) : BasicView(std::span<Float>(range)) {}
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Float*>>>
  BasicView(std::span<Other> span) : data(span.data()), size(span.size()) {}

  /// Converts a View to a ConstView.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Float*>>>
  BasicView(const BasicView<Other>& other) : BasicView(other.data, other.size, other.device) {}
};

using View = BasicView<float>;
using ConstView = BasicView<const float>;

enum class DataType : std::uint8_t { float32, bfloat16, float16 };

/// A non-owning view of contiguous bfloat16 or float16 memory on a device. The pointer is untyped,
/// because every framework has its own 16-bit types.
template <class Void>
struct BasicHalfView {
  DataType type = DataType::bfloat16;
  Void* data = nullptr;
  std::size_t size = 0;
  Device device;

  BasicHalfView() = default;
  /// Views `count` elements from `first` on.
  BasicHalfView(DataType element, Void* first, std::size_t count, Device where = Device::cpu())
      : type(element), data(first), size(count), device(where) {}

  /// Converts a HalfView to a ConstHalfView.
  template <class Other, class = std::enable_if_t<std::is_convertible_v<Other*, Void*>>>
  BasicHalfView(const BasicHalfView<Other>& other)
      : BasicHalfView(other.type, other.data, other.size, other.device) {}
};

using HalfView = BasicHalfView<void>;
using ConstHalfView = BasicHalfView<const void>;

}  // namespace gossip
