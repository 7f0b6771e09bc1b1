#include "libgossip/checkpoint/manifest.hpp"

#include "libgossip/model/tensors.hpp"

#include <gossip/error.hpp>
#include <gossip/util/checksum.hpp>
#include <gossip/version.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <set>

namespace gossip {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Manifest::Tensor, name, shape, strides)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest::FileSummary, bytes, crc32)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, step, workers, group_size, peers, lr, setup, tensors,
                                   files, format)

namespace {

using nlohmann::json;

std::string dump(const json& value, int indent = -1) {
  return value.dump(indent, ' ', false, json::error_handler_t::replace);
}

/// A manifest ends with a checksum of all its bytes before that.
constexpr std::string_view checksum_start = ",\n  \"crc32\": ";

std::string with_checksum(const std::string& body) {
  return fmt::format("{}{}{}\n}}\n", body, checksum_start, Checksum().add(body).value());
}

}  // namespace

std::vector<Parameter> stored_tensors(std::vector<Parameter> parameters,
                                      const std::vector<Parameter>& buffers) {
  parameters.insert(parameters.end(), buffers.begin(), buffers.end());
  std::set<std::string> taken{"__metadata__"};
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    require_float32(parameters[i]);
    std::string& name = parameters[i].name;
    name = json::parse(dump(name));
    while (!taken.insert(name).second) name += fmt::format("#{}", i);
  }
  return parameters;
}

std::string to_text(const Manifest& manifest) {
  json object = manifest;
  object["version"] = version();
  const std::string text = dump(object, 2);
  return with_checksum(text.substr(0, text.rfind('\n')));
}

std::optional<Manifest> read_manifest(const std::string& text,
                                      const std::filesystem::path& checkpoint) {
  try {
    const json object = json::parse(text);
    // This comes first, since a later format may have another kind of checksum.
    if (const int format = object.at("format"); format > checkpoint_format) {
      throw InputError(fmt::format("checkpoint '{}' has format {}, and libgossip {} reads up to "
                                   "{}; use the newer version that wrote it",
                                   checkpoint.string(), format, version(), checkpoint_format),
                       Error::Scope::all_workers);
    }
    if (text != with_checksum(text.substr(0, text.rfind(checksum_start)))) return std::nullopt;
    auto manifest = object.get<Manifest>();
    manifest.setup.emplace("buckets", "1");  // Older manifests do not have it.
    return manifest;
  } catch (const json::exception&) {
    return std::nullopt;
  }
}

}  // namespace gossip
