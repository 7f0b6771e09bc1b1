#include "compat/compat.hpp"

#include "compat/old_flags.hpp"
#include "system/process.hpp"
#include "training/config_file.hpp"

#include <gossip/catalogue.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

namespace gossip::app {
namespace {

std::string help(const std::string& program, Translation (*translate)(OldFlags&)) {
  OldFlags none({});
  translate(none);
  std::string text = fmt::format(
      "Usage: gossip compat {} [OLD FLAGS] [--dry-run] [-- FLAGS OF gossip train]\n\n"
      "--dry-run prints the configuration that they come to. The old flags are:\n",
      program);
  for (const std::string& flag : none.known()) text += fmt::format("  {}\n", flag);
  return text;
}

}  // namespace

Invocation parse_compat(const Words& words) {
  const std::string program = words.empty() ? "" : words.front();
  if (program == "--help" || program == "-h") {
    return {.command_name = "help", .text = "Usage: gossip compat sgp|choco [--help]\n"};
  }
  if (program != "sgp" && program != "choco") refuse_unknown("program", program, {"sgp", "choco"});
  const auto translate = program == "sgp" ? translate_sgp : translate_choco;
  const auto dashes = std::ranges::find(words, "--");
  Words old(words.begin() + 1, dashes);
  Words own(dashes == words.end() ? dashes : dashes + 1, words.end());
  if (std::erase(old, "--help") + std::erase(old, "-h") > 0)
    return {.command_name = "help", .text = help(program, translate)};
  const bool is_dry = std::erase(old, "--dry-run") + std::erase(own, "--dry-run") > 0;

  OldFlags flags(old);
  const Translation translation = translate(flags);
  const Words ignored = flags.finish();
  Invocation invocation = parse_train(translation.values, own);
  if (invocation.run == nullptr) return invocation;
  if (!ignored.empty())
    invocation.text = fmt::format("# no effect here: {}\n", fmt::join(ignored, " "));
  if (!is_dry) return invocation;
  return {.command_name = "compat",
          .text = invocation.text + to_config(invocation.settings, Command::train)};
}

void restrict_mpi_if_asked(const Words& arguments) {
  const Words apart{"--network_interface_type", "ethernet"};
  const bool is_asked = !std::ranges::search(arguments, apart).empty() ||
                        std::ranges::count(arguments, "--network_interface_type=ethernet") > 0;
  const auto is_set = [](const char* name) { return !from_environment(name).empty(); };
  if (!is_asked ||
      std::ranges::any_of(std::array{"OMPI_MCA_btl", "OMPI_MCA_pml", "OMPI_MCA_mtl"}, is_set))
    return;
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self,tcp", 0);
}

}  // namespace gossip::app
