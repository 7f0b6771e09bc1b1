#pragma once

#include <string>

namespace gossip::app {

/// Spells text in ASCII that LaTeX sets without any package. A character that its base fonts lack
/// appears as its code point, such as [U+4E2D].
std::string escape_latex(const std::string& text);

}  // namespace gossip::app
