#include "commands/compat.hpp"

#include "commands/unused_folder.hpp"
#include "compat/old_flags.hpp"
#include "settings/config_file.hpp"
#include "system/environment.hpp"
#include "system/process.hpp"

#include <gossip/catalogue.hpp>

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

namespace gossip::app {
namespace {

struct OldProgram {
  Translation (*translate)(OldFlags&) = nullptr;
  Syntax syntax;
};

OldProgram program_named(const std::string& name) {
  if (name == "sgp") return {translate_sgp, {}};
  if (name != "choco") refuse_unknown("program", name, {"sgp", "choco"});
  return {translate_choco,
          {{{'a', "arch"},
            {'b', "batch_size"},
            {'c', "checkpoint"},
            {'e', "evaluate"},
            {'j', "num_workers"}},
           /*has_boolean_synonyms=*/true}};
}

std::string compat_help(const std::string& name, const OldProgram& program) {
  OldFlags none({}, program.syntax);
  program.translate(none);
  std::string text = fmt::format(
      "Usage: gossip compat {} [OLD FLAGS] [--dry-run] [-- FLAGS OF gossip train]\n\n"
      "--dry-run prints the equivalent configuration of 'gossip train'. The old flags are:\n",
      name);
  for (const std::string& flag : none.known()) text += fmt::format("  {}\n", flag);
  return text;
}

}  // namespace

Invocation parse_compat(const Strings& words) {
  const std::string name = words.empty() ? "" : words.front();
  if (name == "--help" || name == "-h") {
    return {.command_name = "help", .text = "Usage: gossip compat sgp|choco [--help]\n"};
  }
  const OldProgram program = program_named(name);
  const auto dashes = std::ranges::find(words, "--");
  Strings old(words.begin() + 1, dashes);
  Strings own(dashes == words.end() ? dashes : dashes + 1, words.end());
  if (std::erase(old, "--help") + std::erase(old, "-h") > 0)
    return {.command_name = "help", .text = compat_help(name, program)};
  const bool is_dry = std::erase(old, "--dry-run") + std::erase(own, "--dry-run") > 0;

  OldFlags flags(old, program.syntax);
  const Translation translation = program.translate(flags);
  const std::string comments = flags.finish();
  Invocation invocation = parse_train(translation.values, own);
  if (invocation.run == nullptr) return invocation;
  invocation.text = comments;
  const Settings& settings = invocation.settings;
  const bool wants_that_folder =
      settings.resume || settings.requeue || settings.overwrite || settings.evaluate_only;
  if (translation.avoids_earlier_runs && settings.out == translation.values.at("out") &&
      !wants_that_folder)
    invocation.run = train_beside_earlier_runs;
  if (!is_dry) return invocation;
  return {.command_name = "compat",
          .text = invocation.text + to_config(invocation.settings, Command::train)};
}

void restrict_mpi_if_asked(const Strings& arguments) {
  const Strings as_two_arguments{"--network_interface_type", "ethernet"};
  const bool is_asked = !std::ranges::search(arguments, as_two_arguments).empty() ||
                        std::ranges::count(arguments, "--network_interface_type=ethernet") > 0;
  const auto is_set = [](const char* name) { return !from_environment(name).empty(); };
  if (!is_asked ||
      std::ranges::any_of(std::array{"OMPI_MCA_btl", "OMPI_MCA_pml", "OMPI_MCA_mtl"}, is_set))
    return;
  setenv("OMPI_MCA_pml", "ob1", 0);
  setenv("OMPI_MCA_btl", "self,vader,tcp", 0);  // vader is shared memory, in Open MPI 4 and 5.
}

}  // namespace gossip::app
