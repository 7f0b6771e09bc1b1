// The tasks whose models come from LibTorch.
#include "models/loaders.hpp"
#include "models/torch_bridge.hpp"
#include "system/process.hpp"

#include <gossip/error.hpp>

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

namespace gossip::app {
namespace {

std::filesystem::path module_path() {
  return std::filesystem::path(this_program()).replace_filename("gossip-torch.so");
}

const TorchModels& torch_models() {
  static const TorchModels* const models = [] {
    void* const module = dlopen(module_path().c_str(), RTLD_NOW | RTLD_LOCAL);
    void* const entry = module == nullptr ? nullptr : dlsym(module, "gossip_torch_models");
    if (entry != nullptr) return reinterpret_cast<decltype(&gossip_torch_models)>(entry)();
    throw InputError(
        fmt::format("cannot load LibTorch ({}); run scripts/quickstart --torch again", dlerror()));
  }();
  return *models;
}

class DeepClassifier final : public ClassifierTask {
 public:
  /// A depth of 0 stands for the script.
  DeepClassifier(const Settings& settings, int depth, std::string script)
      : ClassifierTask(load_source(request_for(settings, depth))),
        settings_(settings),
        depth_(depth),
        script_(std::move(script)) {
    if (depth_ == 0 || source().shape.size() == 3) return;
    throw InputError(fmt::format(
        "'{}' needs images, and the samples of '{}' are {} numbers; use 'mlp' or 'logistic'",
        settings.model, settings.data, fmt::join(source().shape, " x ")));
  }

  [[nodiscard]] std::unique_ptr<Model> make_model(int /*worker*/, std::uint64_t seed,
                                                  Device device) const override {
    const TorchRequest request{settings_, seed, device};
    return depth_ == 0 ? torch_models().script(script_, source(), request)
                       : torch_models().resnet(depth_, source(), request);
  }

 private:
  static DataRequest request_for(const Settings& settings, int depth) {
    const bool is_small = depth == 20 || depth == 32 || depth == 56;
    DataRequest request = data_request(settings);
    const std::size_t side = is_small ? 32 : request.image_size;
    request.usual_shape = {3, side, side};
    request.usual_classes = is_small ? 10 : 1000;
    return request;
  }

  Settings settings_;
  int depth_;
  std::string script_;
};

/// A sample is a window of tokens, each of which is to be told from those before it.
class LanguageTask final : public Task {
 public:
  LanguageTask(const Settings& settings, const LstmShape& shape)
      : settings_(settings), shape_(shape), text_(load_corpus(data_request(settings))) {}

  [[nodiscard]] std::size_t samples(Part part) const override {
    const std::size_t tokens = text_.of(part).size();
    return tokens == 0 ? 0 : (tokens - 2) / shape_.window + 1;
  }
  [[nodiscard]] bool is_text() const override { return true; }
  [[nodiscard]] bool classifies() const override { return true; }
  [[nodiscard]] std::string fingerprint() const override { return text_.fingerprint(); }
  [[nodiscard]] std::map<std::string, std::string> metadata() const override {
    return {{"classes", listed(text_.vocabulary)}};
  }

  [[nodiscard]] std::unique_ptr<Model> make_model(int /*worker*/, std::uint64_t seed,
                                                  Device device) const override {
    return torch_models().lstm(shape_, text_, {settings_, seed, device});
  }

 private:
  Settings settings_;
  LstmShape shape_;
  Corpus text_;
};

}  // namespace

void require_torch(const std::string& model) {
  if (std::error_code ignored; std::filesystem::exists(module_path(), ignored)) return;
  throw InputError(
      fmt::format("model '{}' needs LibTorch, which this build lacks; run scripts/quickstart "
                  "--torch, or give CMake "
                  "-DGOSSIP_TORCH=FOLDER of your own PyTorch",
                  model));
}

TaskLoader resnet(Spec& spec) {
  const int depth = std::stoi(spec.name().substr(std::string_view("resnet").size()));
  return {[depth](const Settings& settings) {
            return std::make_unique<DeepClassifier>(settings, depth, "");
          },
          true};
}

TaskLoader torchscript(Spec& spec) {
  const std::string path = spec.take_rest();
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    spec.fail("there is no such file");
  return {[path](const Settings& settings) {
            return std::make_unique<DeepClassifier>(settings, 0, path);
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
  return {
      [shape](const Settings& settings) { return std::make_unique<LanguageTask>(settings, shape); },
      true};
}

}  // namespace gossip::app
