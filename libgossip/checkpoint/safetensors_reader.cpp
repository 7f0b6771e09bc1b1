#include "compressors/host/half_kernels.hpp"
#include "libgossip/checkpoint/safetensors_writer.hpp"

#include <gossip/buffer.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>

namespace gossip {
namespace {

constexpr std::uint64_t max_header_bytes = 100'000'000;  // This is the format's own limit.

}  // namespace

SafetensorsFile::SafetensorsFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code cause;
  const std::uint64_t size = std::filesystem::file_size(path_, cause);
  if (cause) fail(cause.message());
  std::ifstream file(path_, std::ios::binary);
  if (!file) fail(std::generic_category().message(errno));
  std::uint64_t length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  if (!file || length > std::min(max_header_bytes, size - sizeof length)) {
    fail("it does not start with a header that fits in it");
  }
  std::string text(length, ' ');
  file.read(text.data(), std::ssize(text));
  const std::uint64_t start = sizeof length + length;
  try {
    const nlohmann::json header = nlohmann::json::parse(text);
    for (const auto& [name, about] : header.items()) {
      if (name == "__metadata__") {
        if (!about.is_null()) about.get_to(metadata_);
        continue;
      }
      const auto [first, end] = about.at("data_offsets").get<std::array<std::uint64_t, 2>>();
      if (first > end || end > size - start)
        fail(fmt::format("tensor '{}' lies past its end", name));
      entries_[name] = {about.at("dtype"), about.at("shape"), start + first, end - first};
    }
  } catch (const nlohmann::json::exception&) {
    fail("its header is not a table of tensors");
  }
}

void SafetensorsFile::fail(std::string_view cause) const {
  throw InputError(fmt::format("cannot read '{}': {}; it must be an intact safetensors file",
                               path_.string(), cause));
}

const SafetensorsFile::Entry& SafetensorsFile::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) fail(fmt::format("it has no tensor '{}'", name));
  return found->second;
}

void SafetensorsFile::read(const std::string& name, void* to, std::size_t bytes, Device device,
                           Stream stream) const {
  const Entry& tensor = entry(name);
  if (tensor.bytes != bytes) {
    fail(fmt::format("tensor '{}' has {} bytes, not {}", name, tensor.bytes, bytes));
  }
  std::ifstream file(path_, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(tensor.offset));
  std::string staged;
  for (std::size_t done = 0; done < bytes; done += staged.size()) {
    staged.resize(std::min(staging_bytes, bytes - done));
    if (!file.read(staged.data(), std::ssize(staged)))
      fail(fmt::format("it ends inside tensor '{}'", name));
    copy_bytes(static_cast<char*>(to) + done, staged.data(), staged.size(), device, stream);
  }
}

std::string SafetensorsFile::bytes(const std::string& name) const {
  std::string content(entry(name).bytes, '\0');
  read(name, content.data(), content.size());
  return content;
}

std::vector<float> SafetensorsFile::floats(const std::string& name) const {
  const auto& [dtype, shape, offset, size] = entry(name);
  const auto read_as = [&]<class T>(T /*type*/) {
    std::vector<T> values(entry(name).bytes / sizeof(T));
    read(name, values.data(), values.size() * sizeof(T));
    return values;
  };
  if (dtype == "F32") return read_as(0.0F);
  if (dtype == "F64") {
    const std::vector<double> values = read_as(0.0);
    return {values.begin(), values.end()};
  }
  if (dtype != "F16" && dtype != "BF16") {
    fail(fmt::format("tensor '{}' holds {}, not floating-point numbers", name, dtype));
  }
  std::vector<float> values(size / 2);
  simd::add_halves(dtype == "F16" ? DataType::float16 : DataType::bfloat16,
                   read_as(std::uint16_t{}).data(), 1, values);
  return values;
}

}  // namespace gossip
