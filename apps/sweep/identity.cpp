#include "sweep/identity.hpp"

#include "data/catalogue.hpp"

#include <gossip/peer_schedule.hpp>
#include <gossip/util/checksum.hpp>

#include <fmt/format.h>

#include <array>
#include <set>

namespace gossip::app {

namespace {

namespace fs = std::filesystem;

/// A setting that only some algorithms use.
struct ConditionalSetting {
  const char* key = nullptr;
  bool (*applies)(const ResolvedOptions&) = nullptr;
  /// If release 0.1 lacks the setting, this is an older one that applies to the same algorithms.
  const char* older_key = nullptr;
};

bool has_graph(const ResolvedOptions& resolved) { return !resolved.topology.empty(); }
bool has_weights(const ResolvedOptions& resolved) { return !resolved.mixing.empty(); }
bool has_copies(const ResolvedOptions& resolved) { return resolved.uses_copies; }
bool has_stepsize(const ResolvedOptions& resolved) { return resolved.uses_stepsize; }

constexpr auto conditional_settings = std::to_array<ConditionalSetting>({
    {"topology", has_graph},
    {"peers", has_graph},
    {"mixing", has_weights},
    {"copies", has_copies},
    {"consensus-stepsize", has_stepsize},
    {"consensus-schedule", has_stepsize, "consensus-stepsize"},
});

}  // namespace

bool is_ignored(const Json& description, const std::string& key) {
  return std::ranges::count(conditional_settings, key, &ConditionalSetting::key) > 0 &&
         description.value(key, "").empty();
}

Json complete_description(const Json& recorded, Json defaults) {
  for (const auto& [key, applies, older_key] : conditional_settings) {
    if (older_key != nullptr && is_ignored(recorded, older_key)) defaults[key] = "";
  }
  defaults.update(recorded);
  return defaults;
}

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
    for (const auto& [key, applies, older_key] : conditional_settings) {
      if (!applies(*resolved)) texts[key] = "";
    }
    if (resolved->overlap != settings.overlap) texts["overlap"] = "";
  }
  return Json::parse(to_text(texts, -1));  // The result must equal what a file reads back as.
}

std::map<std::string, std::string> RunIdentifier::identify(const Settings& settings,
                                                           const ResolvedOptions& resolved) {
  Json texts = describe(settings, resolved);
  texts["overlap"] = resolved.overlap ? "on" : "off";
  texts["compressor"] = resolved.compressor;
  // The runs of release 0.1 lack the newer keys, so they match only their defaults.
  for (const auto& [key, applies, older_key] : conditional_settings) {
    if (older_key != nullptr && !applies(resolved)) texts[key] = defaults_.at(key);
  }
  if (has_graph(resolved) && PeerSchedule(settings.peers).changes().size() < 2) {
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
