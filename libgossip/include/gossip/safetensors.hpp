#pragma once

#include <gossip/parameter.hpp>

#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace gossip {

/// The bytes of a safetensors file with the parameters' values, under their names and shapes.
/// Values on a GPU are read after the work queued on `stream`.
std::string to_safetensors(const std::vector<Parameter>& parameters,
                           const std::map<std::string, std::string>& metadata = {},
                           Stream stream = {});

/// Puts row-major values, as a file holds them, in the order of the parameter's strides.
std::vector<float> in_memory_order(const Parameter& parameter, std::span<const float> values);

/// Reads tensors from a safetensors file as they are asked for. All faults are InputErrors.
class SafetensorsFile {
 public:
  struct Entry {
    std::string dtype;
    std::vector<std::int64_t> shape;
    std::uint64_t offset = 0;  // in the file
    std::uint64_t bytes = 0;
  };

  /// Reads the header, and checks it against the file's size.
  explicit SafetensorsFile(std::filesystem::path path);

  [[nodiscard]] const std::map<std::string, std::string>& metadata() const { return metadata_; }
  [[nodiscard]] const std::map<std::string, Entry>& entries() const { return entries_; }

  /// Copies a tensor, which must have exactly that many bytes, to memory on any device.
  void read(const std::string& name, void* to, std::size_t bytes, Device device = {},
            Stream stream = {}) const;
  [[nodiscard]] std::string bytes(const std::string& name) const;
  /// From F32, F64, F16 or BF16.
  [[nodiscard]] std::vector<float> floats(const std::string& name) const;

 private:
  [[nodiscard]] const Entry& entry(const std::string& name) const;
  [[noreturn]] void fail(std::string_view cause) const;

  std::filesystem::path path_;
  std::map<std::string, std::string> metadata_;
  std::map<std::string, Entry> entries_;
};

}  // namespace gossip
