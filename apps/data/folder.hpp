#pragma once

#include <filesystem>
#include <initializer_list>
#include <string>
#include <vector>

namespace gossip::app {

using Names = std::initializer_list<std::string_view>;

struct FolderEntry {
  std::filesystem::path path;
  bool is_folder = false;
  std::string name;  // in lower case

  /// Whether one of these is a whole run of letters in the name.
  [[nodiscard]] bool has_word(Names words) const;
  [[nodiscard]] bool ends_with(Names endings) const;
};

/// Sorted by name, and without what is hidden or an operating system's litter.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder);

[[noreturn]] void refuse_rivals(const std::filesystem::path& a, const std::filesystem::path& b,
                                std::string_view role);

/// The file that `wanted` accepts, or an empty path. Two are refused; `role` names them then.
template <class Wanted>
std::filesystem::path find_one(const std::vector<FolderEntry>& entries, std::string_view role,
                               const Wanted& wanted) {
  std::filesystem::path found;
  for (const FolderEntry& entry : entries) {
    if (entry.is_folder || !wanted(entry)) continue;
    if (!found.empty()) refuse_rivals(found, entry.path, role);
    found = entry.path;
  }
  return found;
}

}  // namespace gossip::app
