#pragma once

#include <string>
#include <vector>

namespace gossip::app {

/// A key with one value or a list of them, as text.
struct TomlEntry {
  std::string key;  // with dashes for underscores
  std::vector<std::string> values;
  bool is_list = false;
  std::string place;  // "FILE, line 3"
};

struct TomlTable {
  std::string name;  // empty for the keys at the top
  std::vector<TomlEntry> entries;
  std::string place;
};

/// The keys at the top, and then each `[table]` and `[[table]]`. Entries are in the file's order.
std::vector<TomlTable> read_toml(const std::string& path, std::string_view kind);

/// With its quotes.
std::string toml_string(const std::string& text);

}  // namespace gossip::app
