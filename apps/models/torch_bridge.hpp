// The LibTorch models are in a separate shared library, so that other runs neither need LibTorch
// nor wait for it to load. This header is the interface between that module and the program.
#pragma once

#include "data/corpus.hpp"
#include "data/tokens.hpp"
#include "models/model.hpp"
#include "settings/settings.hpp"

namespace gossip::app {

struct TorchRequest {
  const Settings& settings;
  std::uint64_t seed = 0;
  Device device;
};

struct ResNetShape {
  /// The number of blocks in each stage.
  std::vector<int> stages;
  bool has_bottlenecks = false;
  /// Selects ImageNet's wide stem, which downsamples the image by four.
  bool is_for_large_images = false;
};

struct LstmShape {
  std::int64_t width = 200;
  std::int64_t layers = 2;
  std::int64_t window = 35;  // The length of truncated backpropagation, in tokens.
  double dropout = 0;
  bool tied = true;
};

struct GptShape {
  std::int64_t width = 128;
  std::int64_t layers = 4;
  std::int64_t heads = 4;
  std::int64_t context = 128;
  std::int64_t vocabulary = 0;  // If this is 0, it is taken from the data.
};

class TorchModels {
 public:
  virtual ~TorchModels() = default;

  [[nodiscard]] virtual std::unique_ptr<Model> resnet(const ResNetShape& shape, const Source& data,
                                                      const TorchRequest& request) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Model> script(const std::string& path, const Source& data,
                                                      const TorchRequest& request) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Model> lstm(const LstmShape& shape, const Corpus& text,
                                                    const TorchRequest& request) const = 0;
  /// `splits` holds the windows of each `Split`.
  [[nodiscard]] virtual std::unique_ptr<Model> gpt(const GptShape& shape,
                                                   std::span<const TokenWindows> splits,
                                                   const TorchRequest& request) const = 0;
};

/// The module's entry point.
extern "C" const TorchModels* gossip_torch_models();

/// Loads the module, or throws an InputError.
const TorchModels& torch_models(const Settings& settings);

/// Throws an InputError that says how to build the module, if it is missing.
void require_torch(const std::string& model);

}  // namespace gossip::app
