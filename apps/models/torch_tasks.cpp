// The ResNet, TorchScript and LSTM tasks, and the loading of the LibTorch module.
#include "models/blas_threads.hpp"
#include "models/loaders.hpp"
#include "models/torch_bridge.hpp"
#include "system/environment.hpp"

#include <gossip/error.hpp>

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace gossip::app {
namespace {

std::filesystem::path module_path() {
  return std::filesystem::path(this_program()).replace_filename("gossip-torch.so");
}

class TorchClassifierTask final : public ClassifierTask {
 public:
  /// If `resnet` is unset, the model is loaded from the TorchScript file `script`.
  TorchClassifierTask(const Settings& settings, const std::optional<ResNetShape>& resnet,
                      std::string script)
      : ClassifierTask(load_source(request_for(settings, resnet))),
        settings_(settings),
        resnet_(resnet),
        script_(std::move(script)) {
    if (!resnet_ || source().shape.size() == 3) return;
    throw InputError(
        fmt::format("'{}' needs images, but the samples of '{}' are vectors of {} numbers; use "
                    "'mlp' or 'logistic'",
                    settings.model, settings.data, fmt::join(source().shape, " x ")));
  }

  [[nodiscard]] std::unique_ptr<Model> make_model(int /*worker*/, std::uint64_t seed,
                                                  Device device) const override {
    const TorchRequest request{settings_, seed, device};
    return !resnet_ ? torch_models(settings_).script(script_, source(), request)
                    : torch_models(settings_).resnet(*resnet_, source(), request);
  }

 private:
  static DataRequest request_for(const Settings& settings,
                                 const std::optional<ResNetShape>& resnet) {
    const bool is_small = resnet && !resnet->is_for_large_images;
    DataRequest request = data_request(settings);
    const std::size_t side = is_small ? 32 : request.image_size;
    request.default_shape = {3, side, side};
    request.default_classes = is_small ? 10 : 1000;
    return request;
  }

  Settings settings_;
  std::optional<ResNetShape> resnet_;
  std::string script_;
};

/// Word-level language modelling. A sample is a window of tokens, each of which is predicted from
/// those before it.
class LstmTask final : public Task {
 public:
  LstmTask(const Settings& settings, const LstmShape& shape)
      : settings_(settings), shape_(shape), text_(load_corpus(data_request(settings))) {}

  [[nodiscard]] std::size_t samples(Split split) const override {
    const std::size_t tokens = text_.of(split).size();
    return tokens == 0 ? 0 : (tokens - 2) / shape_.window + 1;
  }
  [[nodiscard]] bool is_text() const override { return true; }
  [[nodiscard]] bool reads_in_order() const override { return true; }
  [[nodiscard]] bool classifies() const override { return true; }
  [[nodiscard]] std::string fingerprint() const override { return text_.fingerprint(); }
  [[nodiscard]] std::map<std::string, std::string> metadata() const override {
    return {{"classes", to_json_array(text_.vocabulary)}};
  }

  [[nodiscard]] std::unique_ptr<Model> make_model(int /*worker*/, std::uint64_t seed,
                                                  Device device) const override {
    return torch_models(settings_).lstm(shape_, text_, {settings_, seed, device});
  }

 private:
  Settings settings_;
  LstmShape shape_;
  Corpus text_;
};

TaskLoader resnet_of(const ResNetShape& shape) {
  return {[shape](const Settings& settings) {
            return std::make_unique<TorchClassifierTask>(settings, shape, "");
          },
          true};
}

ResNetShape for_small_images(std::int64_t depth, bool has_bottlenecks) {
  return {std::vector(3, static_cast<int>(depth - 2) / 6), has_bottlenecks};
}

}  // namespace

const TorchModels& torch_models(const Settings& settings) {
  // The program's OpenBLAS takes precedence over LibTorch's own BLAS, and LibTorch cannot limit it.
  set_blas_threads(settings.threads);
  static const TorchModels* const models = [] {
    void* const module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = module == nullptr ? nullptr : dlsym(module, "gossip_torch_models");
    if (entry != nullptr) return reinterpret_cast<decltype(&gossip_torch_models)>(entry)();
    throw InputError(
        fmt::format("cannot load LibTorch ({}); run scripts/quickstart --torch again", dlerror()));
  }();
  return *models;
}

void require_torch(const std::string& model) {
  if (std::error_code ignored; std::filesystem::exists(module_path(), ignored)) return;
  throw InputError(
      fmt::format("model '{}' needs LibTorch, which this build lacks; run scripts/quickstart "
                  "--torch, or configure CMake with -DGOSSIP_TORCH=FOLDER to use your own PyTorch",
                  model));
}

TaskLoader resnet(Spec& spec) {
  const int depth = std::stoi(spec.name().substr(std::string_view("resnet").size()));
  if (depth == 18) return resnet_of({.stages = {2, 2, 2, 2}, .is_for_large_images = true});
  if (depth == 50)
    return resnet_of(
        {.stages = {3, 4, 6, 3}, .has_bottlenecks = true, .is_for_large_images = true});
  return resnet_of(for_small_images(depth, /*has_bottlenecks=*/false));
}

TaskLoader small_resnet(Spec& spec) {
  const bool has_bottlenecks = spec.take_flag("bottleneck");
  const std::int64_t depth = spec.take_integer({}, 8, 1202).value_or(0);
  if (depth % 6 != 2) spec.fail("it needs a depth of the form 6n + 2, such as 44 or 110");
  return resnet_of(for_small_images(depth, has_bottlenecks));
}

TaskLoader torchscript(Spec& spec) {
  const std::string path = spec.take_rest();
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    spec.fail("there is no such file");
  return {[path](const Settings& settings) {
            return std::make_unique<TorchClassifierTask>(settings, std::nullopt, path);
          },
          true};
}

TaskLoader lstm(Spec& spec) {
  LstmShape shape;
  shape.tied = !spec.take_flag("untied");
  shape.layers = spec.take_integer("layers", 1, 64).value_or(shape.layers);
  shape.window = spec.take_integer("bptt", 1, 1 << 16).value_or(shape.window);
  shape.dropout = spec.take_number("dropout").value_or(shape.dropout);
  shape.width = spec.take_integer({}, 1, 1 << 14).value_or(shape.width);
  if (shape.dropout < 0 || shape.dropout >= 1)
    spec.fail("the dropout must be at least 0 and below 1");
  return {[shape](const Settings& settings) { return std::make_unique<LstmTask>(settings, shape); },
          true};
}

}  // namespace gossip::app
