#include "data/prefetcher.hpp"
#include "models/blas_threads.hpp"
#include "models/mlp.hpp"
#include "models/softmax.hpp"

// OpenBLAS picks its kernels at run time, so one binary is fast on every node.
#ifdef EIGEN_WORLD_VERSION
#error "Eigen was included before EIGEN_USE_BLAS, so the MLP would not use OpenBLAS"
#endif
#define EIGEN_USE_BLAS
#include <Eigen/Core>

namespace gossip::app {
namespace {

using Matrix = Eigen::Map<Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;
using Row = Eigen::Map<Eigen::RowVectorXf>;
using Layer = MlpShape::Layer;

Matrix matrix(float* first, std::size_t rows, std::size_t columns) {
  return {first, static_cast<Eigen::Index>(rows), static_cast<Eigen::Index>(columns)};
}

Matrix weight_of(const Layer& layer, std::vector<float>& flat) {
  return matrix(&flat[layer.weight], layer.outputs, layer.inputs);
}

Row bias_of(const Layer& layer, std::vector<float>& flat) {
  return {&flat[layer.bias], static_cast<Eigen::Index>(layer.outputs)};
}

class CpuMlp final : public Model {
 public:
  CpuMlp(const MlpShape& shape, const Source& data, std::uint64_t seed, int loader_threads)
      : layers_(shape.layers()),
        prefetcher_(data, loader_threads),
        values_(shape.initial_values(seed)),
        gradients_(values_.size()),
        parameters_(shape.parameters(values_.data(), gradients_.data(), Device::cpu())),
        activations_(layers_.size() + 1) {}

  [[nodiscard]] const std::vector<Parameter>& parameters() const override { return parameters_; }

  void prefetch(const Batch& batch) override { prefetcher_.prefetch(batch); }

  bool load(const Batch& batch) override {
    prefetcher_.fetch(batch, activations_[0], labels_);
    for (std::size_t level = 1; level < activations_.size(); ++level)
      activations_[level].resize(labels_.size() * width(level));
    return !labels_.empty();
  }

  void forward() override {
    for (std::size_t i = 0; i < layers_.size(); ++i) {
      Matrix output = activation(i + 1);
      output.noalias() = activation(i) * weight_of(layers_[i], values_).transpose();
      output.rowwise() += bias_of(layers_[i], values_);
      if (i + 1 < layers_.size()) output = output.cwiseMax(0.0F);
    }

    Matrix logits = activation(layers_.size());
    score_ = {};
    for (Eigen::Index row = 0; row < logits.rows(); ++row) {
      score_.add(score_logits(&logits(row, 0), static_cast<int>(logits.cols()), labels_[row],
                              1 / static_cast<float>(logits.rows())));
    }
  }

  Score score() override { return score_; }

  // Each activation is overwritten with the loss's gradient with respect to it. The forward pass
  // has already done that for the logits.
  void backward() override {
    for (std::size_t i = layers_.size(); i-- > 0;) {
      const Layer& layer = layers_[i];
      const Matrix delta = activation(i + 1);
      Matrix input = activation(i);
      weight_of(layer, gradients_).noalias() = delta.transpose() * input;
      Row bias_gradient = bias_of(layer, gradients_);
      bias_gradient.setZero();
      for (Eigen::Index row = 0; row < delta.rows(); ++row) bias_gradient += delta.row(row);
      if (i == 0) break;

      scratch_.resize(activations_[i].size());
      Matrix input_gradient = matrix(scratch_.data(), labels_.size(), layer.inputs);
      input_gradient.noalias() = delta * weight_of(layer, values_);
      input = (input.array() > 0).select(input_gradient, 0);
    }
  }

  Score test(Split split, std::span<const std::size_t> samples) override {
    const Score total = Model::test(split, samples);
    // This frees the test batch, which a thousand simulated workers should not each keep.
    for (std::vector<float>& values : activations_) values = std::vector<float>();
    return total;
  }

 private:
  [[nodiscard]] std::size_t width(std::size_t level) const {
    return level == 0 ? layers_[0].inputs : layers_[level - 1].outputs;
  }
  Matrix activation(std::size_t level) {
    return matrix(activations_[level].data(), labels_.size(), width(level));
  }

  std::vector<Layer> layers_;
  Prefetcher prefetcher_;
  std::vector<float> values_;
  std::vector<float> gradients_;
  std::vector<Parameter> parameters_;
  std::vector<std::vector<float>> activations_;  // From the inputs to the logits.
  std::vector<float> scratch_;
  std::vector<int> labels_;
  Score score_;
};

}  // namespace

std::unique_ptr<Model> make_cpu_mlp(const MlpShape& shape, const Source& data, std::uint64_t seed,
                                    int loader_threads) {
  // The workers already use all cores, and more threads would change the order of summation.
  set_blas_threads(1);
  return std::make_unique<CpuMlp>(shape, data, seed, loader_threads);
}

}  // namespace gossip::app
