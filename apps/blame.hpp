#pragma once

#include <gossip/error.hpp>

#include <string>
#include <type_traits>

namespace gossip::app {

/// Puts `place` before the message of an InputError.
template <class Place, class Body>
auto blame(const Place& place, const Body& body) {
  try {
    return body();
  } catch (const InputError& error) {
    if constexpr (std::is_invocable_v<Place>) {
      throw InputError(place() + ": " + error.what());
    } else {
      throw InputError(place + ": " + error.what());
    }
  }
}

}  // namespace gossip::app
