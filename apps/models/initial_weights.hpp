#pragma once

#include "models/model.hpp"

namespace gossip::app {

/// `--init`: fills a model's tensors from a safetensors file, by their names. A last layer of
/// another size is left as it is, if `allows_new_classes`. Returns what the user should know.
std::vector<std::string> load_initial_weights(Model& model, const std::string& path,
                                              bool allows_new_classes);

}  // namespace gossip::app
