#pragma once

#include <cstddef>
#include <vector>

namespace gossip {

/// A pool of objects addressed by index. Slots are reused, so a steady state allocates nothing.
template <class T>
class Slots {
 public:
  explicit Slots(std::size_t expected) {
    items_.reserve(expected);
    vacant_.reserve(expected);
  }

  /// Returns the new item's index. It invalidates references to other items.
  std::size_t add(T item) {
    if (vacant_.empty()) {
      items_.push_back(std::move(item));
      vacant_.reserve(items_.capacity());  // This keeps `remove` from throwing.
      return items_.size() - 1;
    }
    const std::size_t slot = vacant_.back();
    vacant_.pop_back();
    items_[slot] = std::move(item);
    return slot;
  }

  void remove(std::size_t slot) {
    items_[slot] = T{};
    vacant_.push_back(slot);
  }

  void clear() {
    items_.clear();
    vacant_.clear();
  }

  T& operator[](std::size_t slot) { return items_[slot]; }
  const T& operator[](std::size_t slot) const { return items_[slot]; }

 private:
  std::vector<T> items_;
  std::vector<std::size_t> vacant_;
};

}  // namespace gossip
