#pragma once

#include <gossip/random.hpp>

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace gossip::app {

enum class Part { train, validation, test };

/// Samples that a model takes at once.
struct Batch {
  std::vector<std::size_t> samples;
  Part part = Part::train;
  /// In training: forked by sample, it decides the augmentation. It depends on seed and epoch
  /// alone.
  std::optional<Random> augmentation{};
  std::int64_t epoch = 0;
  /// For dropout.
  std::uint64_t noise = 0;
};

/// Labelled samples of one shape. The workers of a process share it.
class Source {
 public:
  virtual ~Source() = default;

  /// Of the training or the test samples.
  [[nodiscard]] virtual std::span<const int> labels(Part part) const = 0;
  /// Writes a sample's standardised values. Returns false for a bad one that is to be skipped.
  virtual bool read(Part part, std::size_t sample, const std::optional<Random>& augmentation,
                    float* values) const = 0;
  /// Whether reading is worth threads of its own.
  [[nodiscard]] virtual bool is_costly() const { return false; }
  /// Equal on two ranks only if their data are.
  [[nodiscard]] virtual std::string fingerprint() const = 0;

  [[nodiscard]] std::size_t features() const {
    std::size_t product = 1;
    for (const std::size_t extent : shape) product *= extent;
    return product;
  }
  [[nodiscard]] std::size_t classes() const { return class_names.size(); }

  /// Channels, height and width; or else the number of features.
  std::vector<std::size_t> shape;
  std::vector<std::string> class_names;
  /// How inputs are standardised, for the saved model.
  std::map<std::string, std::string> metadata;
  /// What was guessed, for the user to check.
  std::vector<std::string> notes;
};

struct DataRequest {
  std::string data;
  std::string data_dir = "data";
  std::string test_data{};
  std::string label_column = "auto";
  std::size_t image_size = 224;
  bool augment = true;
  bool skip_bad_samples = false;
  /// Of synthetic samples, unless the spec says.
  std::vector<std::size_t> usual_shape{784};
  std::size_t usual_classes = 10;
};

/// It tells the format from the name, or from what the folder or file holds.
std::unique_ptr<const Source> load_source(const DataRequest& request);

}  // namespace gossip::app
