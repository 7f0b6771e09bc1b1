#include "report/scripts.hpp"

#include "plot_scripts.hpp"
#include "system/environment.hpp"
#include "system/process.hpp"

#include <gossip/util/output_file.hpp>

#include <algorithm>

namespace gossip::app {
namespace {

constexpr std::string_view events_script_name = "events.py";

}  // namespace

void write_plot_scripts(const std::filesystem::path& folder) {
  make_folder(folder);
  for (const auto& [name, text] : plot_scripts) {
    if (name != events_script_name) replace_file(folder / name, text);
  }
}

std::string events_script() {
  const auto is_wanted = [](const auto& script) { return script.name == events_script_name; };
  return std::string(std::ranges::find_if(plot_scripts, is_wanted)->text);
}

std::optional<std::string> find_python(const std::string& wanted, const std::string& module) {
  const auto checkout =
      std::filesystem::path(this_program()).parent_path().parent_path().parent_path();
  const Strings candidates{"python3", checkout / ".venv/bin/python",
                           checkout / ".deps/plots/bin/python"};
  Strings found = wanted == "auto" ? candidates : Strings{wanted};
  std::erase_if(found, [](const std::string& name) { return !find_program(name); });
  if (found.empty()) return std::nullopt;
  if (found.size() == 1) return found.front();
  const auto best = std::ranges::find_if(found, [&](const std::string& name) {
    return capture({name, "-c", "import " + module}).status == 0;
  });
  return best == found.end() ? found.front() : *best;
}

}  // namespace gossip::app
