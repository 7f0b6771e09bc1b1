// Reads data sets from .npy files: either separate input and label arrays, or one table.
#include "data/label_encoder.hpp"
#include "data/npy_file.hpp"
#include "data/readers.hpp"
#include "util/error_context.hpp"

#include <gossip/util/text.hpp>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

namespace gossip::app {
namespace {

struct NpySplit {
  std::string path;  // The file that holds the labels.
  std::vector<std::size_t> shape;
  Numbers inputs;
  std::vector<std::string> labels;
};

template <class T>
void put_channels_first(std::vector<T>& values, std::size_t pixels, std::size_t channels) {
  for (auto image = values.begin(); image != values.end(); image += pixels * channels) {
    const std::vector<T> interleaved(image, image + pixels * channels);
    for (std::size_t i = 0; i < interleaved.size(); ++i)
      image[i % channels * pixels + i / channels] = interleaved[i];
  }
}

/// Reads one label per sample. One-hot rows are converted to class indices.
std::vector<std::string> read_npy_labels(const std::string& path, std::size_t samples) {
  NpyFile file(path);
  if (file.shape()[0] != samples || file.shape().size() > 2) {
    throw InputError(fmt::format("'{}' has shape {} for {} samples; use files that belong together",
                                 path, fmt::join(file.shape(), " x "), samples));
  }
  const std::size_t width = file.shape().size() == 2 ? file.shape()[1] : 1;
  if (width == 1) return file.column(0);
  const std::vector<float> values = as_floats(file.numbers());
  std::vector<std::string> labels;
  for (std::size_t row = 0; row < samples; ++row) {
    const std::span cells(&values[row * width], width);
    if (std::ranges::count(cells, 1) != 1 ||
        std::cmp_not_equal(std::ranges::count(cells, 0), width - 1)) {
      throw InputError(fmt::format(
          "row {} of '{}' is not one-hot; give each sample exactly one label", row, path));
    }
    labels.push_back(std::to_string(std::ranges::find(cells, 1) - cells.begin()));
  }
  return labels;
}

NpySplit read_npy_pair(const std::string& inputs, const std::string& labels) {
  NpyFile file(inputs);
  Numbers numbers = file.numbers();
  std::vector<std::size_t> shape(file.shape().begin() + 1, file.shape().end());
  if (shape.size() == 3 && shape[2] <= 4 && shape[0] > 4) {
    std::visit([&](auto& values) { put_channels_first(values, shape[0] * shape[1], shape[2]); },
               numbers);
    shape = {shape[2], shape[0], shape[1]};
  }
  if (shape.empty() || shape.size() == 2) shape.insert(shape.begin(), 1);
  return {labels, shape, std::move(numbers), read_npy_labels(labels, file.shape()[0])};
}

NpySplit read_npy_table(const std::string& path, const std::string& label_column) {
  NpyFile file(path);
  if (file.shape().size() != 2 || file.shape()[1] < 2) {
    throw InputError(
        fmt::format("'{}' is not a table with labels in its last column; pass --data a folder with "
                    "x_train.npy and y_train.npy",
                    path));
  }
  const std::size_t width = file.shape()[1];
  const std::size_t number =
      label_column == "auto" ? width : parse_integer(label_column).value_or(0);
  if (number < 1 || number > width) {
    throw InputError(
        fmt::format("'{}' has no column '{}'; give --label-column a number from 1 to {}", path,
                    label_column, width));
  }
  std::vector<float> inputs;
  std::size_t index = 0;
  for (const float value : as_floats(file.numbers())) {
    if (index++ % width != number - 1) inputs.push_back(value);
  }
  return {path, {width - 1}, std::move(inputs), file.column(number - 1)};
}

Samples to_samples(NpySplit& split, LabelEncoder& encoder) {
  Samples samples{1, std::move(split.inputs), {}};
  for (const std::size_t extent : split.shape) samples.features *= extent;
  with_context([&] { return fmt::format("{}, sample {}", split.path, samples.count()); },
               [&] {
                 for (const std::string& label : split.labels)
                   samples.labels.push_back(encoder.encode(label));
               });
  return samples;
}

Dataset combine(NpySplit train, std::optional<NpySplit> test) {
  if (test && test->shape != train.shape) {
    throw InputError(fmt::format(
        "the samples of '{}' have shape {}, but those of '{}' have shape {}; use files that belong "
        "together",
        train.path, fmt::join(train.shape, " x "), test->path, fmt::join(test->shape, " x ")));
  }
  LabelEncoder encoder;
  Samples train_samples = to_samples(train, encoder);
  with_context(train.path, [&] { encoder.finalize(train_samples.labels); });
  Samples test_samples = test ? to_samples(*test, encoder) : Samples();
  Dataset data = train.shape.size() == 1
                     ? Dataset::of_columns(std::move(train_samples), std::move(test_samples))
                     : Dataset(std::move(train_samples), std::move(test_samples));
  data.shape = train.shape;
  data.class_names = encoder.names();
  return data;
}

}  // namespace

Dataset load_npy_tables(const std::string& train, const std::string& test,
                        const std::string& label_column) {
  return combine(read_npy_table(train, label_column),
                 test.empty() ? std::nullopt : std::optional(read_npy_table(test, label_column)));
}

bool is_npy_label_file(const FolderEntry& file) {
  return file.ends_with({".npy"}) && file.has_word({"y", "label", "labels", "target", "targets"});
}

Dataset load_npy_folder(const std::string& path) {
  const std::vector<FolderEntry> entries = list_folder(path);
  const auto read_npy_split = [&](bool is_test) -> std::optional<NpySplit> {
    const auto find = [&](bool labels) {
      return find_one(entries, labels ? "labels" : "inputs", [&](const FolderEntry& file) {
        return file.ends_with({".npy"}) && !file.has_word({"val", "valid"}) &&
               file.has_word({"test"}) == is_test && is_npy_label_file(file) == labels;
      });
    };
    const std::string inputs = find(false);
    const std::string labels = find(true);
    if (is_test && inputs.empty() && labels.empty()) return std::nullopt;
    if (!inputs.empty() && !labels.empty()) return read_npy_pair(inputs, labels);
    throw InputError(
        fmt::format("'{0}' needs both x_{1}.npy and y_{1}.npy", path, is_test ? "test" : "train"));
  };
  return combine(*read_npy_split(false), read_npy_split(true));
}

}  // namespace gossip::app
