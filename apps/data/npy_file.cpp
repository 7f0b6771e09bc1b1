#include "data/npy_file.hpp"

#include "blame.hpp"

#include <gossip/text.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>

namespace gossip::app {
namespace {

constexpr double max_values = 0x1p33;
constexpr std::size_t max_dimensions = 32;

/// What stands between `open` and `close` after a key of the header's Python dictionary.
std::string_view field(std::string_view header, std::string_view key, char open, char close) {
  const std::size_t at = header.find(fmt::format("'{}'", key));
  const std::size_t first = at == std::string::npos ? at : header.find(open, at + key.size() + 2);
  const std::size_t end = first == std::string::npos ? first : header.find(close, first + 1);
  if (end == std::string::npos) throw InputError(fmt::format("its header has no {}", key));
  return header.substr(first + 1, end - first - 1);
}

std::string read_header(std::ifstream& file) {
  std::array<unsigned char, 12> start{};
  const auto read = [&](void* to, std::size_t size) {
    if (!file.read(static_cast<char*>(to), static_cast<std::streamsize>(size)))
      throw InputError("it is truncated inside its header");
  };
  read(start.data(), 10);
  if (std::string_view(reinterpret_cast<const char*>(start.data()), 6) != "\x93NUMPY") {
    throw InputError("it does not start as a .npy file does");
  }
  if (start[6] > 1) read(&start[10], 2);
  if (start[10] != 0 || start[11] != 0) throw InputError("its header is over the limit of 64 KiB");
  std::string header(start[8] + 256 * start[9], ' ');
  read(header.data(), header.size());
  return header;
}

template <class Stored, class Kept = float>
Numbers read_values(std::ifstream& file, std::size_t count, bool big_endian) {
  std::vector<Kept> values(count);
  std::vector<std::array<char, sizeof(Stored)>> piece;
  for (std::size_t done = 0; done < count; done += piece.size()) {
    piece.resize(std::min<std::size_t>(1 << 16, count - done));
    if (!file.read(piece[0].data(),
                   std::ssize(piece) * static_cast<std::streamsize>(sizeof(Stored))))
      throw InputError("it is truncated");
    for (std::size_t i = 0; i < piece.size(); ++i) {
      if (big_endian) std::ranges::reverse(piece[i]);
      const auto value = std::bit_cast<Stored>(piece[i]);
      if (!(std::abs(static_cast<double>(value)) <= std::numeric_limits<float>::max())) {
        throw InputError(fmt::format("value {} is not a finite number", done + i));
      }
      values[done + i] = static_cast<Kept>(value);
    }
  }
  return values;
}

using ValueReader = Numbers (*)(std::ifstream&, std::size_t, bool);

ValueReader reader_for(std::string_view type) {
  static const std::map<std::string_view, ValueReader> readers{
      {"b1", read_values<std::uint8_t, std::uint8_t>},
      {"u1", read_values<std::uint8_t, std::uint8_t>},
      {"i1", read_values<std::int8_t>},
      {"u2", read_values<std::uint16_t>},
      {"i2", read_values<std::int16_t>},
      {"u4", read_values<std::uint32_t>},
      {"i4", read_values<std::int32_t>},
      {"u8", read_values<std::uint64_t>},
      {"i8", read_values<std::int64_t>},
      {"f4", read_values<float>},
      {"f8", read_values<double>}};
  const auto found = readers.find(type.substr(std::min<std::size_t>(1, type.size())));
  if (found != readers.end()) return found->second;
  throw InputError(fmt::format("it holds '{:.20}'; save it with astype('float32')", type));
}

template <class T>
void to_c_order(std::vector<T>& values, const std::vector<std::size_t>& shape) {
  const std::vector<T> stored = values;
  for (std::size_t from = 0; from < stored.size(); ++from) {
    std::size_t to = 0;
    std::size_t rest = from;
    for (const std::size_t extent : shape) {
      to = to * extent + rest % extent;
      rest /= extent;
    }
    values[to] = stored[from];
  }
}

NpyFile read_array(const std::string& path) {
  std::error_code cause;
  const std::uint64_t size = std::filesystem::file_size(path, cause);
  if (cause) throw InputError(cause.message());
  std::ifstream file(path, std::ios::binary);
  const std::string header = read_header(file);
  const std::string_view type = field(header, "descr", '\'', '\'');
  const ValueReader read = reader_for(type);

  NpyFile array;
  double count = 1;
  for (const std::string& text : split(field(header, "shape", '(', ')'), ',')) {
    if (text.empty()) continue;
    const std::int64_t extent =
        parse_integer(text.ends_with('L') ? text.substr(0, text.size() - 1) : text).value_or(0);
    if (extent < 1) throw InputError("it is empty, or its shape is not one of numbers");
    array.shape.push_back(extent);
    count *= static_cast<double>(extent);
  }
  const auto held =
      static_cast<double>(size - static_cast<std::uint64_t>(file.tellg())) / (type[2] - '0');
  if (array.shape.empty() || array.shape.size() > max_dimensions)
    throw InputError("it is not an array of samples");
  if (count != held || count > max_values) {
    throw InputError(
        fmt::format("its header promises {} values and it holds {}, with a limit of {}",
                    fmt::join(array.shape, " x "), held, max_values));
  }
  array.values = read(file, static_cast<std::size_t>(count), type[0] == '>');
  if (header.find("True") != std::string::npos) {  // fortran_order, its only boolean
    std::visit([&](auto& values) { to_c_order(values, array.shape); }, array.values);
  }
  return array;
}

}  // namespace

NpyFile read_npy(const std::string& path) {
  return blame(fmt::format("cannot read '{}'", path), [&] { return read_array(path); });
}

}  // namespace gossip::app
