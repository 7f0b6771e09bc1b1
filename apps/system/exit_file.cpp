#include "system/exit_file.hpp"

#include "util/files.hpp"

#include <gossip/util/output_file.hpp>
#include <gossip/util/text.hpp>

namespace gossip::app {

ExitFile::ExitFile(const std::filesystem::path& folder, const std::string& id)
    : path_(std::filesystem::absolute(folder)) {
  while (!is_present(path_)) path_ = path_.parent_path();
  path_ /= ".gossip-exit-" + id;
  const OutputFile empty(path_);
}

ExitFile::~ExitFile() {
  std::error_code ignored;
  std::filesystem::remove(path_, ignored);
}

std::optional<int> ExitFile::status() const {
  std::optional<int> largest;
  for (const std::string& line : split(read_if_present(path_).value_or(""), '\n')) {
    if (const auto status = parse_integer(line))
      largest = std::max<std::optional<int>>(largest, static_cast<int>(*status));
  }
  return largest;
}

}  // namespace gossip::app
