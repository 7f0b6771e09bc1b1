#pragma once

#include <gossip/error.hpp>

#include <functional>
#include <string>

namespace gossip::app {

/// A file holds a zero byte.
struct NotText : InputError {
  using InputError::InputError;
};

/// Calls `body` on each line, until it returns false. The file may be gzipped and of any size. An
/// InputError of `body` gains the file's name and the line's number.
void for_each_line(const std::string& path, const std::function<bool(std::string_view)>& body);

/// Removes the first word, and returns it. It is empty if there is none.
std::string_view take_word(std::string_view& text);

}  // namespace gossip::app
