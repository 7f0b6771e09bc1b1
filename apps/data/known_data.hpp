#pragma once

#include <gossip/catalogue.hpp>

#include <filesystem>

namespace gossip::app {

bool is_known_dataset(const std::string& name);
bool is_synthetic(const std::string& name);
std::vector<Listing> known_datasets();

/// The file or folder that `--data` means, past any folder that an archive unpacks into. If there
/// is none, the InputError says where to get the data and how to lay them out.
std::filesystem::path locate_data(const std::string& data, const std::string& data_dir);

}  // namespace gossip::app
