#pragma once

#include "training/settings.hpp"
#include "training/toml_file.hpp"

#include <functional>

namespace gossip::app {

/// One combination of a sweep's settings.
struct Variant {
  Settings settings;
  std::string case_name;
  /// The keys of its case and of the grid, with their values.
  std::vector<std::pair<std::string, std::string>> varied;
};

/// `[base]`, `[grid]`, `[[case]]` and `[slurm]`.
class SweepFile {
 public:
  static constexpr double max_runs = 100'000;

  /// Throws an InputError, with a line, for any key or value that cannot be read.
  explicit SweepFile(const std::string& path);

  [[nodiscard]] Command command() const { return command_; }
  [[nodiscard]] const std::vector<TomlEntry>& slurm() const { return slurm_; }

  /// Each case with each point of the grid. The last key changes fastest.
  void for_each_variant(const std::function<void(Variant)>& body) const;

 private:
  struct Case {
    std::string name;
    std::vector<TomlEntry> axes;  // its own, and then the grid's others
  };

  Command command_ = Command::train;
  Settings base_;
  std::vector<Case> cases_;
  std::vector<TomlEntry> slurm_;
};

}  // namespace gossip::app
