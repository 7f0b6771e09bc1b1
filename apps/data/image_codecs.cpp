#include "data/image.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>
#include <png.h>
#include <turbojpeg.h>

#include <fstream>
#include <memory>

namespace gossip::app {
namespace {

using Bytes = std::vector<unsigned char>;

constexpr std::size_t max_pixels = std::size_t{1} << 28;
constexpr std::size_t max_file_bytes = std::size_t{1} << 30;

Image make_room(std::size_t width, std::size_t height, const Bytes& file) {
  constexpr std::size_t most_pixels_a_byte = 8 * 1032;  // of one bit each, at deflate's best
  if (width * height == 0 ||
      width * height > std::min(max_pixels, most_pixels_a_byte * file.size())) {
    throw InputError(
        fmt::format("its header promises {} x {} pixels, which is more than it can hold or than "
                    "the limit of {}",
                    width, height, max_pixels));
  }
  return {width, height, Bytes(4 * width * height)};
}

Image decode_jpeg(const Bytes& file) {
  const std::unique_ptr<void, int (*)(tjhandle)> decoder(tjInitDecompress(), tjDestroy);
  const auto check = [&](int status) {
    if (status == 0) return;
    // Many sound files have stray bytes or odd markers. Lost data are only a warning too.
    const std::string cause = tjGetErrorStr2(decoder.get());
    const bool is_lost =
        cause.starts_with("Premature") ||
        (cause.starts_with("Corrupt") && cause.find("extraneous") == std::string::npos);
    if (is_lost || tjGetErrorCode(decoder.get()) != TJERR_WARNING) throw InputError(cause);
  };
  int width = 0;
  int height = 0;
  int sampling = 0;
  int space = 0;
  check(tjDecompressHeader3(decoder.get(), file.data(), file.size(), &width, &height, &sampling,
                            &space));
  Image image = make_room(width, height, file);
  const bool has_inks = space == TJCS_CMYK || space == TJCS_YCCK;
  check(tjDecompress2(decoder.get(), file.data(), file.size(), image.pixels.data(), width, 0,
                      height, has_inks ? TJPF_CMYK : TJPF_RGBX, TJFLAG_LIMITSCANS));
  // Inks are stored inverted, as Adobe's programs began to.
  for (std::size_t i = 0; has_inks && i < image.pixels.size(); ++i) {
    if (i % 4 != 3)
      image.pixels[i] =
          static_cast<std::uint8_t>((image.pixels[i] * image.pixels[i | 3] + 127) / 255);
  }
  return image;
}

Image decode_png(const Bytes& file) {
  png_image png{};
  png.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> release(&png, png_image_free);
  if (png_image_begin_read_from_memory(&png, file.data(), file.size()) == 0)
    throw InputError(png.message);
  Image image = make_room(png.width, png.height, file);
  png.format = PNG_FORMAT_RGBA;
  png.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;
  if (png_image_finish_read(&png, nullptr, image.pixels.data(), 0, nullptr) == 0)
    throw InputError(png.message);
  return image;
}

}  // namespace

Image read_image(const std::filesystem::path& path) {
  std::error_code cause;
  const std::size_t size = std::filesystem::file_size(path, cause);
  if (cause) throw InputError(cause.message());
  if (size > max_file_bytes) throw InputError("it is over the limit of 1 GiB");
  Bytes file(size);
  if (!std::ifstream(path, std::ios::binary)
           .read(reinterpret_cast<char*>(file.data()), std::ssize(file))) {
    throw InputError(std::generic_category().message(errno));
  }
  if (size > 2 && file[0] == 0xFF && file[1] == 0xD8) return decode_jpeg(file);
  if (size > 8 && png_sig_cmp(file.data(), 0, 8) == 0) return decode_png(file);
  throw InputError("it is neither JPEG nor PNG");
}

}  // namespace gossip::app
