// Detects the format of a data set and calls its reader.
#include "data/catalogue.hpp"
#include "data/idx_file.hpp"
#include "data/readers.hpp"

#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <algorithm>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

/// Looks for the matching test file, such as a9a.t for a9a or iris_test.csv for iris_train.csv.
std::string test_file_beside(const fs::path& train) {
  const std::string name = train.filename();
  std::vector<std::string> names{name + ".t",
                                 train.stem().string() + ".t" + train.extension().string()};
  for (const auto& [from, to] :
       {std::pair{"train", "test"}, {"Train", "Test"}, {"TRAIN", "TEST"}}) {
    if (const std::size_t at = name.rfind(from); at != std::string::npos)
      names.push_back(std::string(name).replace(at, 5, to));
  }
  for (const std::string& other : names) {
    if (std::error_code ignored; fs::is_regular_file(train.parent_path() / other, ignored))
      return train.parent_path() / other;
  }
  return "";
}

/// "idx" alone may also mean "index", as in class_to_idx.json. Together with "ubyte" the name is
/// enough, so that a corrupt download is reported as a corrupt IDX file.
bool is_idx_file(const FolderEntry& file) {
  if (file.has_word({"idx"}) && file.has_word({"ubyte"})) return true;
  return file.has_word({"idx", "ubyte"}) && has_idx_magic(file.path);
}

std::unique_ptr<Source> load_file(const fs::path& path, const DataRequest& request) {
  const FolderEntry file{path, false, lower_case(path.filename().string())};
  if (file.ends_with({".bz2", ".xz", ".zip", ".npz", ".tar", ".tar.gz", ".tgz", ".csv.gz"})) {
    throw InputError(
        fmt::format("'{}' is compressed or an archive; unpack it first", path.string()));
  }
  if (is_idx_file(file) || file.ends_with({".bin"})) {
    throw InputError(
        fmt::format("'{}' is only one file of a data set; pass --data the folder that contains it",
                    path.string()));
  }
  if (file.ends_with({".xlsx", ".xls", ".ods", ".json"})) {
    throw InputError(fmt::format("'{}' is not a text table; save it as CSV", path.string()));
  }
  const std::string test = request.test_data.empty() ? test_file_beside(path) : request.test_data;
  std::unique_ptr<Source> source;
  if (file.ends_with({".npy"})) {
    source = std::make_unique<Dataset>(load_npy_tables(path, test, request.label_column));
  } else if (!file.ends_with({".csv", ".tsv"}) && looks_like_libsvm(path)) {
    source = load_libsvm(path, test);
  } else {
    source = std::make_unique<Dataset>(load_csv(path, test, request.label_column));
  }
  if (request.test_data.empty() && !test.empty())
    source->notes.push_back(fmt::format("the test samples are read from '{}'", test));
  return source;
}

std::unique_ptr<Source> load_folder(const fs::path& folder, const DataRequest& request) {
  const std::vector<FolderEntry> entries = list_folder(folder);
  const auto has_file = [&](const auto& wanted) {
    return std::ranges::any_of(
        entries, [&](const FolderEntry& entry) { return !entry.is_folder && wanted(entry); });
  };
  const auto subfolder = [&](Names names) -> fs::path {
    for (const std::string_view name : names) {
      const auto found = std::ranges::find(entries, name, &FolderEntry::name);
      if (found != entries.end() && found->is_folder) return found->path;
    }
    return {};
  };
  const auto without_test_data = [&](std::unique_ptr<Source> source) {
    if (request.test_data.empty()) return source;
    throw InputError(
        fmt::format("'{}' has its own test samples; drop --test-data", folder.string()));
  };
  if (has_file(is_idx_file)) {
    return without_test_data(std::make_unique<Dataset>(load_idx_folder(folder)));
  }
  if (has_file([](const FolderEntry& file) {
        return file.name.starts_with("data_batch_") || file.name == "train.bin" ||
               file.name == "meta";
      })) {
    return without_test_data(load_cifar(folder, request.augment));
  }
  if (const fs::path train = subfolder({"train", "training"}); !train.empty()) {
    const fs::path own = subfolder({"val", "valid", "validation", "test", "testing"});
    return load_image_folders(train, request.test_data.empty() ? own : fs::path(request.test_data),
                              request);
  }
  if (has_file(is_npy_label_file)) {
    return without_test_data(std::make_unique<Dataset>(load_npy_folder(folder)));
  }
  const fs::path table = find_one(entries, "training samples",
                                  [](const FolderEntry& file) { return file.has_word({"train"}); });
  if (!table.empty()) return load_file(table, request);
  if (std::ranges::count(entries, true, &FolderEntry::is_folder) > 1)
    return load_image_folders(folder, request.test_data, request);
  throw InputError(fmt::format(
      "'{}' has no training images or other samples; it needs four IDX files, CIFAR's .bin files, "
      "x_train.npy and y_train.npy, train.csv, or images as train/CLASS/* and val/CLASS/*",
      folder.string()));
}

}  // namespace

std::unique_ptr<const Source> load_source(const DataRequest& request) {
  if (is_synthetic(request.data)) return make_synthetic(request);
  const fs::path path = locate_data(request.data, request.data_dir);
  return fs::is_directory(path) ? load_folder(path, request) : load_file(path, request);
}

}  // namespace gossip::app
