#include "sweep/identity.hpp"

#include "data/catalogue.hpp"

#include <gossip/peer_schedule.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

#include <set>

namespace gossip::app {

namespace fs = std::filesystem;

Json RunIdentifier::describe(const Settings& settings,
                             const std::optional<ResolvedOptions>& resolved) const {
  static const std::set<std::string_view> housekeeping{
      "out",           "overwrite",        "resume",           "requeue",
      "timeout",       "failure-timeout",  "checkpoint-every", "keep-checkpoints",
      "keep-at-end",   "loader-threads",   "cuda-aware-mpi",   "force-cuda-aware-mpi",
      "shared-memory", "trace-parameters", "timeline",         "sgp-log"};
  Json texts;
  for (const Setting& setting : table_) {
    if (!housekeeping.contains(setting.key)) texts[setting.key] = setting.text(settings);
  }
  if (resolved) {
    texts["algorithm"] = resolved->algorithm;
    if (resolved->topology.empty()) texts["topology"] = texts["peers"] = "";
    if (resolved->mixing.empty()) texts["mixing"] = "";
    if (!resolved->uses_stepsize) texts["consensus-stepsize"] = texts["consensus-schedule"] = "";
    if (!resolved->uses_copies) texts["copies"] = "";
    if (resolved->overlap != settings.overlap) texts["overlap"] = "";
  }
  return Json::parse(to_text(texts, -1));  // The result must equal what a file reads back as.
}

std::map<std::string, std::string> RunIdentifier::identify(const Settings& settings,
                                                           const ResolvedOptions& resolved) {
  Json texts = describe(settings, resolved);
  texts["overlap"] = resolved.overlap ? "on" : "off";
  texts["compressor"] = resolved.compressor;
  // The runs of release 0.1 lack this key, so they match only its default.
  if (!resolved.uses_stepsize) texts["consensus-schedule"] = defaults_.at("consensus-schedule");
  if (!resolved.topology.empty() && PeerSchedule(settings.peers).changes().size() < 2) {
    texts["peers"] = std::to_string(resolved.peers);
    texts["mixing"] = settings.mixing.text().starts_with("auto")
                          ? resolved.mixing
                          : texts["mixing"].get<std::string>();
  }
  std::map<std::string, std::string> identity{
      {"command", command_ == Command::train ? "train" : "consensus"}};
  for (const auto& [key, text] : texts.items()) {
    if (text != defaults_.at(key)) identity[key] = text;
  }
  for (const char* key : {"topology", "mixing", "model", "data", "test-data", "init"}) {
    if (!identity.contains(key) || is_known_dataset(identity[key])) continue;
    if (const std::string checksum = checksum_of(identity[key]); !checksum.empty())
      identity[fmt::format("the file of {}", key)] = checksum;
  }
  for (const std::string& plugin : settings.plugins)
    identity["the file of plugin"] += checksum_of(plugin);
  return identity;
}

std::string RunIdentifier::checksum_of(std::string text) {
  constexpr std::uintmax_t max_checksum_bytes = std::uintmax_t{1} << 30;
  if (const auto known = checksums_.find(text); known != checksums_.end()) return known->second;
  // An I/O error must not be mistaken for a changed file, which would supersede a finished run.
  const auto is_file = [](const std::string& path) {
    return S_ISREG(status_if_present(path).value_or(FileStatus{}).st_mode);
  };
  std::string path = text;
  if (path.starts_with("file:") || path.starts_with("torchscript:")) {
    path.erase(0, path.find(':') + 1);
    while (!is_file(path) && path.find(':') != std::string::npos)
      path.erase(path.rfind(':'));  // This strips options such as ":directed".
  }
  std::string checksum;
  if (is_file(path)) {
    const std::uintmax_t size = fs::file_size(path);
    checksum = size <= max_checksum_bytes ? Checksum().add_file(path).text()
                                          : fmt::format("{} bytes", size);
  }
  return checksums_[std::move(text)] = checksum;
}

}  // namespace gossip::app
