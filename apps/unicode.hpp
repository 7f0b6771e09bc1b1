// UTF-8 text, by way of utf8proc.
#pragma once

#include <string>
#include <string_view>

namespace gossip::app {

/// Throws an InputError, which names no file, if `text` is not UTF-8.
void require_utf8(std::string_view text);

/// Normal form C, in which an accented letter has one spelling. The text must be UTF-8.
std::string to_nfc(std::string_view text);

/// Gives one result for texts that a reader would take for the same: it drops invisible characters
/// and the differences of width and, if asked, of case. The text must be UTF-8.
std::string fold(std::string_view text, bool ignores_case);

/// A byte that is not UTF-8 becomes U+FFFD.
std::u32string code_points(std::string_view text);
std::string to_utf8(char32_t point);

/// A letter and then its accents; any other code point alone.
std::u32string decompose(char32_t point);

/// The columns that the text takes in a terminal.
std::size_t display_width(std::string_view text);

}  // namespace gossip::app
