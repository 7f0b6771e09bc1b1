// The task of `--model gpt`. A sample is a window of tokens, and is shuffled like any other sample.
#include "models/loaders.hpp"
#include "models/torch_bridge.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip::app {
namespace {

class GptTask final : public Task {
 public:
  GptTask(const Settings& settings, const GptShape& shape)
      : settings_(settings), shape_(shape), data_(load_tokens(data_request(settings))) {
    if (shape_.vocabulary == 0) shape_.vocabulary = data_.vocabulary;
    if (shape_.vocabulary < data_.vocabulary) {
      throw InputError(
          fmt::format("'{}' needs a vocabulary of at least {}; raise or drop :vocab={}",
                      settings.data, data_.vocabulary, shape_.vocabulary));
    }
    // The limit exists because the trainer keeps an 8-byte index for every window.
    constexpr std::size_t max_windows = std::size_t{1} << 28;
    for (const std::vector<TokenSpan>& spans : data_.spans) {
      if (windows_.emplace_back(spans, shape.context).size() <= max_windows) continue;
      throw InputError(
          fmt::format("'{}' has more than {} windows; use a longer context, or fewer files",
                      settings.data, max_windows));
    }
  }

  [[nodiscard]] std::size_t samples(Split split) const override {
    return windows_[static_cast<int>(split)].size();
  }
  [[nodiscard]] bool is_text() const override { return true; }
  [[nodiscard]] bool predicts_bytes() const override { return data_.is_bytes; }
  [[nodiscard]] bool classifies() const override { return true; }
  [[nodiscard]] std::vector<std::string> notes() const override { return data_.notes; }
  [[nodiscard]] std::string fingerprint() const override { return data_.fingerprint; }
  [[nodiscard]] std::map<std::string, std::string> metadata() const override {
    return {{"heads", std::to_string(shape_.heads)},
            {"tokens", data_.is_bytes ? "bytes" : "uint16"}};
  }

  [[nodiscard]] std::unique_ptr<Model> make_model(int /*worker*/, std::uint64_t seed,
                                                  Device device) const override {
    return torch_models(settings_).gpt(shape_, windows_, {settings_, seed, device});
  }

 private:
  Settings settings_;
  GptShape shape_;
  TokenData data_;
  std::vector<TokenWindows> windows_;  // Indexed by split.
};

}  // namespace

TaskLoader gpt(Spec& spec) {
  GptShape shape;
  shape.layers = spec.take_integer("layers", 1, 128).value_or(shape.layers);
  shape.context = spec.take_integer("context", 1, 1 << 16).value_or(shape.context);
  shape.heads = spec.take_integer("heads", 1, 256).value_or(shape.heads);
  shape.vocabulary = spec.take_integer("vocab", 2, 1 << 16).value_or(0);
  shape.width = spec.take_integer({}, 1, 1 << 13).value_or(shape.width);
  if (shape.width % shape.heads != 0) {
    spec.fail(fmt::format("the number of heads, {}, must divide the width", shape.heads));
  }
  if (12 * shape.layers * shape.width * shape.width > std::int64_t{1} << 31) {
    spec.fail("its layers would have more than 2^31 parameters; use fewer or narrower layers");
  }
  return {[shape](const Settings& settings) { return std::make_unique<GptTask>(settings, shape); },
          true};
}

}  // namespace gossip::app
