#pragma once

#include "models/torch/torch_model.hpp"

#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/rnn.h>

namespace gossip::app {

class LstmNetwork : public torch::nn::Module {
 public:
  LstmNetwork(const LstmShape& shape, std::int64_t words) : dropout_(shape.dropout) {
    const auto weights = [&] { return torch::empty({words, shape.width}).uniform_(-0.1, 0.1); };
    embedding_ = register_module("encoder", std::make_shared<Module>())
                     ->register_parameter("weight", weights());
    // Each layer is a separate module, since cuDNN's dropout between layers is expensive to seed.
    const auto stack = register_module("rnn", std::make_shared<Module>());
    for (std::int64_t layer = 0; layer < shape.layers; ++layer) {
      layers_.emplace_back(
          stack->register_module(std::to_string(layer), torch::nn::LSTM(shape.width, shape.width)));
    }
    const auto decoder = register_module("decoder", std::make_shared<Module>());
    output_ = shape.tied ? embedding_ : decoder->register_parameter("weight", weights());
    bias_ = decoder->register_parameter("bias", torch::zeros(words));
  }

  /// `tokens` has shape [time, row]. `state` has shape [row, h and c of each layer, width], and is
  /// replaced by the final state.
  torch::Tensor forward(const torch::Tensor& tokens, torch::Tensor& state, bool training) {
    torch::Tensor x = torch::dropout(torch::embedding(embedding_, tokens), dropout_, training);
    std::vector<torch::Tensor> ends;
    for (torch::nn::LSTM& layer : layers_) {
      // Most CPUs have no 16-bit LSTM kernel.
      const c10::impl::ExcludeDispatchKeyGuard in_float32(c10::DispatchKey::AutocastCPU);
      const auto start = [&](std::int64_t which) {
        return state.select(1, std::ssize(ends) + which).unsqueeze(0).contiguous();
      };
      const auto [y, end] = layer->forward(x, std::tuple(start(0), start(1)));
      ends.insert(ends.end(), {std::get<0>(end)[0].detach().to(torch::kFloat32),
                               std::get<1>(end)[0].detach().to(torch::kFloat32)});
      x = torch::dropout(y, dropout_, training);
    }
    state = torch::stack(ends, 1);
    return torch::linear(x.flatten(0, 1), output_, bias_);
  }

 private:
  double dropout_;
  torch::Tensor embedding_;
  std::vector<torch::nn::LSTM> layers_;
  torch::Tensor output_;
  torch::Tensor bias_;
};

/// Trains by truncated backpropagation through time. A window starts from the final state of the
/// previous window if this worker has just processed it, and otherwise from zeros.
class LstmModel final : public TorchModel {
 public:
  LstmModel(const LstmShape& shape, const Corpus& text, const TorchRequest& request)
      : TorchModel(request, shape.dropout > 0), shape_(shape), text_(text) {
    const auto generator = lock_generator(request.seed);
    network_ = std::make_shared<LstmNetwork>(shape, std::ssize(text.vocabulary));
    network_->to(device);
    register_tensors(TorchTensors(*network_));
  }

  bool load(const Batch& batch) override {
    training = batch.augmentation.has_value();
    dropout_seed = batch.dropout_seed;
    windows_ = batch.samples;
    if (training && std::exchange(epoch_, batch.epoch) != batch.epoch) training_states_.clear();
    const std::vector<int>& text = text_.of(batch.split);
    std::vector<std::int64_t> tokens;
    for (std::int64_t time = 0; time <= shape_.window; ++time) {
      for (const std::size_t window : windows_) {
        const std::size_t place = window * shape_.window + time;
        tokens.push_back(place < text.size() ? text[place] : no_target);
      }
    }
    const torch::Tensor all = torch::tensor(tokens).view({shape_.window + 1, -1}).to(device);
    inputs_ = all.slice(0, 0, shape_.window).clamp_min(0);
    targets = all.slice(0, 1).flatten();
    return true;
  }

  /// Splits the samples into a few contiguous streams, and evaluates them in parallel.
  Score test(Split split, std::span<const std::size_t> samples) override {
    constexpr std::size_t streams = 10;
    const std::size_t length = (samples.size() + streams - 1) / streams;
    Score total;
    for (std::size_t step = 0; step < length; ++step) {
      Batch batch{{}, split};
      for (std::size_t i = step; i < samples.size(); i += length)
        batch.samples.push_back(samples[i]);
      load(batch);
      forward();
      total += score();
    }
    test_states_.clear();
    return total;
  }

  /// The format is the epoch, followed by each window's index and initial state.
  [[nodiscard]] std::string carried_state() const override {
    std::string bytes(reinterpret_cast<const char*>(&epoch_), sizeof epoch_);
    for (const auto& [window, state] : training_states_) {
      const torch::Tensor values = state.cpu().contiguous();
      bytes.append(reinterpret_cast<const char*>(&window), sizeof window);
      bytes.append(static_cast<const char*>(values.data_ptr()), values.nbytes());
    }
    return bytes;
  }

  void restore_carried_state(const std::string& bytes) override {
    std::size_t done = 0;
    const auto take = [&](void* to, std::size_t size) {
      done += bytes.copy(static_cast<char*>(to), size, done);
    };
    take(&epoch_, sizeof epoch_);
    while (done < bytes.size()) {
      std::size_t window = 0;
      const torch::Tensor values = zero_state(torch::kCPU);
      take(&window, sizeof window);
      take(values.data_ptr(), values.nbytes());
      training_states_[window] = values.to(device);
    }
  }

 private:
  using States = std::map<std::size_t, torch::Tensor>;  // Keyed by the window that they start.

  [[nodiscard]] torch::Tensor zero_state(const torch::Device& where) const {
    return torch::zeros({2 * shape_.layers, shape_.width}, where);
  }

  torch::Tensor logits() override {
    States& states = training ? training_states_ : test_states_;
    std::vector<torch::Tensor> starts;
    for (const std::size_t window : windows_) {
      const auto found = states.extract(window);
      starts.push_back(found ? found.mapped() : zero_state(device));
    }
    torch::Tensor state = torch::stack(starts);
    torch::Tensor result = network_->forward(inputs_, state, training);
    for (std::int64_t row = 0; row < std::ssize(windows_); ++row)
      states[windows_[row] + 1] = state[row];
    return result;
  }

  LstmShape shape_;
  const Corpus& text_;
  std::shared_ptr<LstmNetwork> network_;
  std::vector<std::size_t> windows_;
  torch::Tensor inputs_;
  std::int64_t epoch_ = 0;
  States training_states_;
  States test_states_;
};

}  // namespace gossip::app
