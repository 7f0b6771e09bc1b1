// There is one reader per file format. If `test` is empty, the data set has no test samples.
#pragma once

#include "data/dataset.hpp"
#include "data/folder.hpp"

#include <gossip/spec.hpp>

namespace gossip::app {

Dataset load_idx_folder(const std::string& path);
Dataset load_npy_folder(const std::string& path);
/// `label_column` is a number counting from 1, or "auto" for the last column.
Dataset load_npy_tables(const std::string& train, const std::string& test,
                        const std::string& label_column);
Dataset load_csv(const std::string& train, const std::string& test,
                 const std::string& label_column);
std::unique_ptr<Source> load_libsvm(const std::string& train, const std::string& test);
std::unique_ptr<Source> load_cifar(const std::filesystem::path& folder, bool augment);
std::unique_ptr<Source> load_image_folders(const std::filesystem::path& train,
                                           const std::filesystem::path& test,
                                           const DataRequest& request);
std::unique_ptr<Source> make_synthetic(const DataRequest& request);
/// Reads the parts of a spec that follow "synthetic:linear".
std::unique_ptr<Source> make_synthetic_linear(Spec& spec);

bool looks_like_libsvm(const std::string& path);
bool is_npy_label_file(const FolderEntry& file);

}  // namespace gossip::app
