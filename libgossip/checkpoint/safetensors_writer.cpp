#include "libgossip/checkpoint/safetensors_writer.hpp"

#include "libgossip/model/tensors.hpp"

#include <gossip/buffer.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <bit>

namespace gossip {

static_assert(std::endian::native == std::endian::little, "files and messages are little-endian");

StoredTensor stored(const Parameter& parameter) {
  require_float32(parameter);
  const View& value = parameter.value;
  const std::vector flat_shape{static_cast<std::int64_t>(value.size)};
  return {parameter.name,
          "F32",
          parameter.shape.empty() ? flat_shape : parameter.shape,
          value.data,
          value.size * sizeof(float),
          value.device,
          checked_strides(parameter)};
}

void write_safetensors(std::vector<StoredTensor> tensors,
                       const std::map<std::string, std::string>& metadata, Stream stream,
                       const std::function<void(std::string_view)>& write) {
  // Putting wider types first and padding the header align the data for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater(), [](const StoredTensor& tensor) {
    return std::string_view(tensor.dtype) == "U8" ? "" : std::string_view(tensor.dtype);
  });
  nlohmann::json header{{"__metadata__", metadata}};
  std::size_t end = 0;
  for (const StoredTensor& tensor : tensors) {
    if (header.contains(tensor.name)) {
      throw InputError(fmt::format("the name '{}' is used twice; rename one", tensor.name));
    }
    const std::size_t start = std::exchange(end, end + tensor.bytes);
    header[tensor.name] = {
        {"dtype", tensor.dtype}, {"shape", tensor.shape}, {"data_offsets", {start, end}}};
  }
  std::string text = header.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t length = text.size();
  write(text.insert(0, reinterpret_cast<const char*>(&length), sizeof length));

  std::string staged;
  for (const StoredTensor& tensor : tensors) {
    if (!tensor.strides.empty()) {
      std::vector<float> values(tensor.bytes / sizeof(float));
      copy_bytes(values.data(), tensor.data, tensor.bytes, tensor.device, stream);
      values = in_row_major_order(tensor, values);
      write({reinterpret_cast<const char*>(values.data()), tensor.bytes});
      continue;
    }
    for (std::size_t done = 0; done < tensor.bytes; done += staged.size()) {
      staged.resize(std::min(staging_bytes, tensor.bytes - done));
      copy_bytes(staged.data(), static_cast<const char*>(tensor.data) + done, staged.size(),
                 tensor.device, stream);
      write(staged);
    }
  }
}

std::string to_safetensors(const std::vector<Parameter>& parameters,
                           const std::map<std::string, std::string>& metadata, Stream stream) {
  std::vector<StoredTensor> tensors;
  for (const Parameter& parameter : parameters) tensors.push_back(stored(parameter));
  std::string file;
  write_safetensors(std::move(tensors), metadata, stream,
                    [&](std::string_view piece) { file += piece; });
  return file;
}

}  // namespace gossip
