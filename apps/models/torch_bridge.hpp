// LibTorch's models are in a module of their own, so that other runs neither need it nor wait for
// it to load. This is all that the two sides know of each other.
#pragma once

#include "data/corpus.hpp"
#include "data/tokens.hpp"
#include "models/model.hpp"
#include "training/settings.hpp"

namespace gossip::app {

struct TorchRequest {
  const Settings& settings;
  std::uint64_t seed = 0;
  Device device;
};

struct ResNetShape {
  /// Blocks in each stage.
  std::vector<int> stages;
  bool has_bottlenecks = false;
  /// A wide stem that shrinks the image four times, as for ImageNet.
  bool is_for_large_images = false;
};

struct LstmShape {
  std::int64_t width = 200;
  std::int64_t layers = 2;
  std::int64_t window = 35;  // tokens of truncated back-propagation
  double dropout = 0;
  bool tied = true;
};

struct GptShape {
  std::int64_t width = 128;
  std::int64_t layers = 4;
  std::int64_t heads = 4;
  std::int64_t context = 128;
  std::int64_t vocabulary = 0;  // If it is 0, the data decide.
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
  /// `parts` has the windows of each `Part`.
  [[nodiscard]] virtual std::unique_ptr<Model> gpt(const GptShape& shape,
                                                   std::span<const TokenWindows> parts,
                                                   const TorchRequest& request) const = 0;
};

/// What the module defines.
extern "C" const TorchModels* gossip_torch_models();

/// Loads the module, or throws an InputError.
const TorchModels& torch_models();

/// Throws an InputError that says how to get the module, unless it is there.
void require_torch(const std::string& model);

}  // namespace gossip::app
