#pragma once

#include "models/torch_bridge.hpp"

#include <gossip/torch.hpp>

#include <ATen/Parallel.h>
#include <ATen/autocast_mode.h>
#include <torch/utils.h>

#include <mutex>

namespace gossip::app {

/// Runs `body`, and converts LibTorch's exceptions to one-line InputErrors.
template <class Body>
auto translate_errors(const std::string& action, const Body& body) {
  const auto make_error = [&](std::string text) {
    text.erase(text.find_last_not_of('\n') + 1);
    return InputError("cannot " + action + ": " + text.substr(text.rfind('\n') + 1) +
                      "; check the model, the data's shape and the batch size");
  };
  try {
    return body();
  } catch (const Error&) {
    throw;
  } catch (const c10::Error& error) {
    throw make_error(error.what_without_backtrace());
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    throw make_error(error.what());  // TorchScript's traceback ends with the cause.
  }
}

/// LibTorch has one global random generator, which simulated workers share. For reproducible
/// results, a worker holds this lock for as long as it draws from it.
[[nodiscard]] inline std::unique_lock<std::mutex> lock_generator(std::uint64_t seed) {
  static std::mutex mutex;
  std::unique_lock lock(mutex);
  torch::manual_seed(seed);
  return lock;
}

/// The base of all LibTorch models. It handles mixed precision, the loss, scores and gradients.
class TorchModel : public Model {
 public:
  [[nodiscard]] const std::vector<Parameter>& parameters() const final {
    return tensors_->parameters;
  }
  [[nodiscard]] std::vector<Parameter> buffers() const final { return tensors_->buffers; }
  [[nodiscard]] Stream stream() const final {
    return TorchTensors::handle_of(tensors_->current_stream());
  }
  [[nodiscard]] std::size_t test_batch_size() const override { return settings_.batch_size; }
  [[nodiscard]] bool accumulates() const final { return true; }

  void begin_micro_batch(double share, bool is_first) final {
    share_ = share;
    if (is_first) tensors_->clear_gradients();
  }

  void forward() final {
    translate_errors("run the model", [&] {
      const torch::AutoGradMode grad_mode(training);
      const auto generator =
          training && uses_rng_ ? lock_generator(dropout_seed) : std::unique_lock<std::mutex>();
      logits_ = autocast_logits().to(torch::kFloat32);
      loss_ = torch::cross_entropy_loss(logits_, targets, {}, at::Reduction::Mean, no_target);
    });
  }

  void backward() final {
    translate_errors("compute the model's gradient", [&] { (loss_ * share_).backward(); });
    tensors_->find_gradients();
  }

  bool unscale_gradients(double scale) final {
    const torch::NoGradGuard no_grad;
    const auto floats = torch::TensorOptions(device);
    std::vector<torch::Tensor> gradients;
    for (const Parameter& parameter : tensors_->parameters) {
      const auto [data, size, where] = parameter.gradient;
      if (size == 0) continue;
      gradients.push_back(
          torch::from_blob(const_cast<float*>(data), static_cast<std::int64_t>(size), floats));
    }
    torch::Tensor found_inf = torch::zeros(1, floats);
    at::_amp_foreach_non_finite_check_and_unscale_(gradients, found_inf,
                                                   torch::full(1, 1 / scale, floats));
    return found_inf.item<float>() == 0;
  }

  Score score() final {
    const torch::NoGradGuard no_grad;
    const torch::Tensor counts = targets != no_target;
    const torch::Tensor true_logit = logits_.gather(1, targets.clamp_min(0).unsqueeze(1));
    // A tie, or a NaN, counts against the model.
    const torch::Tensor ahead = logits_.size(1) - 1 - (logits_ < true_logit).sum(1);
    const auto count = [&](const torch::Tensor& hits) {
      return (hits & counts).sum().to(torch::kFloat64);
    };
    const torch::Tensor sums =
        torch::stack({count(counts), loss_.to(torch::kFloat64), count(ahead < 1), count(ahead < 5)})
            .cpu();
    const double* const sum = sums.data_ptr<double>();
    return {sum[0], sum[0] * sum[1], sum[2], sum[3]};
  }

 protected:
  static constexpr std::int64_t no_target = -100;

  /// `uses_rng` says whether training draws random numbers, as dropout does.
  TorchModel(const TorchRequest& request, bool uses_rng)
      : device(request.device.is_cuda() ? torch::Device(torch::kCUDA, static_cast<c10::DeviceIndex>(
                                                                          request.device.index))
                                        : torch::kCPU),
        settings_(request.settings),
        uses_rng_(uses_rng) {
    if (device.is_cuda() && !at::hasCUDA()) {
      throw InputError(
          "this LibTorch has no CUDA support; pass --device cpu, or configure CMake with "
          "-DGOSSIP_TORCH=FOLDER to use a PyTorch built for CUDA");
    }
    const auto lock = lock_generator(request.seed);
    at::init_num_threads();
    at::set_num_threads(settings_.threads);
    at::globalContext().setBenchmarkCuDNN(!settings_.deterministic);
    at::globalContext().setDeterministicCuDNN(settings_.deterministic);
  }

  /// Registers the network's tensors. Call it after moving the network to its device.
  void register_tensors(TorchTensors tensors) {
    for (Parameter& parameter : tensors.parameters) {
      const std::string statistic =
          parameter.name.substr(0, parameter.name.rfind('.') + 1) + "running_mean";
      if (!settings_.decay_norms &&
          std::ranges::count(tensors.buffers, statistic, &Parameter::name) > 0)
        parameter.weight_decay = 0;
    }
    tensors_ = std::move(tensors);
  }

  const torch::Device device;
  // `load` sets these for the current batch.
  torch::Tensor targets;
  bool training = false;
  std::uint64_t dropout_seed = 0;

 private:
  /// Runs the network on the current batch, and returns one row of logits per target.
  virtual torch::Tensor logits() = 0;

  torch::Tensor autocast_logits() {
    if (settings_.amp == "none") return logits();
    at::autocast::set_autocast_dtype(device.type(),
                                     settings_.amp == "fp16" ? at::kHalf : at::kBFloat16);
    at::autocast::set_autocast_enabled(device.type(), true);
    torch::Tensor result = logits();
    at::autocast::set_autocast_enabled(device.type(), false);
    at::autocast::clear_cache();  // The next step makes the cached 16-bit weights stale.
    return result;
  }

  const Settings& settings_;
  bool uses_rng_;
  std::optional<TorchTensors> tensors_;
  double share_ = 1;
  torch::Tensor logits_;
  torch::Tensor loss_;
};

}  // namespace gossip::app
