#pragma once

#include "data/resident_dataset.hpp"
#include "data/sparse.hpp"
#include "models/model.hpp"

namespace gossip::app {

/// The shapes and names of a multilayer perceptron, as PyTorch's Linear layers have them, in one
/// flat array: each layer's row-major weight [outputs, inputs], then its bias.
class MlpShape {
 public:
  struct Layer {
    std::size_t inputs;
    std::size_t outputs;
    std::size_t weight;  // offsets
    std::size_t bias;
  };

  /// From the features to the classes.
  explicit MlpShape(const std::vector<std::size_t>& widths);

  [[nodiscard]] const std::vector<Layer>& layers() const { return layers_; }
  [[nodiscard]] std::size_t size() const { return layers_.back().bias + layers_.back().outputs; }

  /// Uniform within ±1/sqrt(inputs).
  [[nodiscard]] std::vector<float> initial_values(std::uint64_t seed) const;
  [[nodiscard]] std::vector<Parameter> parameters(float* values, const float* gradients,
                                                  Device device) const;

 private:
  std::vector<Layer> layers_;
};

std::unique_ptr<Model> make_cuda_mlp(const MlpShape& shape, const ResidentDataset& data,
                                     std::uint64_t seed);
std::unique_ptr<Model> make_cpu_mlp(const MlpShape& shape, const Source& data, std::uint64_t seed,
                                    int loader_threads = 0);

/// The shape has one layer. With one output, that is the second class's logit, and the first's is
/// 0.
std::unique_ptr<Model> make_sparse_logistic(const MlpShape& shape, const SparseSource& data);

}  // namespace gossip::app
