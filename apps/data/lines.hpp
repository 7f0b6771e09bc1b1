#pragma once

#include <gossip/error.hpp>

#include <functional>
#include <string>

namespace gossip::app {

/// Calls `body` on each line, until it returns false. The file may be gzipped and of any size. An
/// InputError of `body` gains the file's name and the line's number.
void for_each_line(const std::string& path, const std::function<bool(std::string_view)>& body);

/// Removes the first word, and returns it. It is empty if there is none.
std::string_view take_word(std::string_view& text);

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
