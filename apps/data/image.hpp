#pragma once

#include <gossip/random.hpp>

#include <filesystem>
#include <vector>

namespace gossip::app {

/// Row after row of red, green, blue and a byte that is not used.
struct Image {
  std::size_t width = 0;
  std::size_t height = 0;
  std::vector<std::uint8_t> pixels;
};

/// JPEG or PNG, whatever the name. Its InputErrors give only the cause.
Image read_image(const std::filesystem::path& path);

/// In pixels.
struct Crop {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  bool flips = false;
};

/// 8% to all of the area, with sides from 3:4 to 4:3, and flipped half of the time.
Crop random_crop(const Image& image, Random random);
/// The middle square, with 7/8 of the shorter side.
Crop centre_crop(const Image& image);

/// Writes three planes of `size` by `size` levels from 0 to 255. It is bilinear, and in shrinking
/// averages over all the pixels that a new one covers.
void resample(const Image& image, const Crop& crop, std::size_t size, float* planes);

}  // namespace gossip::app
