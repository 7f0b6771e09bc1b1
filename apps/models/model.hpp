#pragma once

#include "data/source.hpp"

#include <gossip/catalogue.hpp>
#include <gossip/parameter.hpp>

#include <cstdint>
#include <map>
#include <memory>
#include <numbers>
#include <span>
#include <string>
#include <vector>

namespace gossip::app {

struct SampleScore {
  float loss;
  int classes_ahead;  // of the right one
};

/// Sums over samples, so that scores add up exactly across batches and workers.
struct Score {
  double samples = 0;
  double loss_sum = 0;
  double top1_hits = 0;
  double top5_hits = 0;

  [[nodiscard]] double loss() const { return loss_sum / samples; }
  [[nodiscard]] double loss_in_bits() const { return loss() / std::numbers::ln2; }
  [[nodiscard]] double top1() const { return top1_hits / samples; }
  [[nodiscard]] double top5() const { return top5_hits / samples; }

  void add(const SampleScore& sample) {
    *this +=
        {1, sample.loss, sample.classes_ahead < 1 ? 1.0 : 0, sample.classes_ahead < 5 ? 1.0 : 0};
  }
  Score& operator+=(const Score& other) {
    samples += other.samples;
    loss_sum += other.loss_sum;
    top1_hits += other.top1_hits;
    top5_hits += other.top5_hits;
    return *this;
  }
};

/// One worker's model. It owns its tensors, and its batch in whatever form suits it.
class Model {
 public:
  virtual ~Model() = default;

  [[nodiscard]] virtual const std::vector<Parameter>& parameters() const = 0;
  /// What is not trained: each worker has its own, and the average model their mean.
  [[nodiscard]] virtual std::vector<Parameter> buffers() const { return {}; }
  /// On a GPU: the stream that orders all work on the parameters.
  [[nodiscard]] virtual Stream stream() const { return nullptr; }

  /// This batch will be loaded soon.
  virtual void announce(const Batch& /*batch*/) {}
  /// It has at least one sample. Returns false if all of them have been skipped.
  virtual bool load(const Batch& batch) = 0;
  virtual void forward() = 0;
  /// Leaves the gradient of the batch's mean loss where `parameters` says.
  virtual void backward() = 0;
  /// Of the last forward pass. Call it before the next `load`; on a GPU only this one waits.
  virtual Score score() = 0;

  /// Whether it takes a step's samples in pieces. The others have the same gradient from one batch.
  [[nodiscard]] virtual bool accumulates() const { return false; }
  /// The next backward pass gives that share of the step's gradient; and starts it, if it is first.
  virtual void weigh(double /*share*/, bool /*is_first*/) {}

  /// Scores samples without training on them. It may discard the batch.
  virtual Score test(Part part, std::span<const std::size_t> samples);
  [[nodiscard]] virtual std::size_t test_batch_size() const { return 256; }

  /// What one batch hands on to the next, for a checkpoint.
  [[nodiscard]] virtual std::string carried_state() const { return {}; }
  virtual void restore_carried_state(const std::string& /*state*/) {}
};

/// Keeps a model's parameters and gradients on `device`, while its arithmetic stays on the host.
std::unique_ptr<Model> mirror_on(Device device, std::unique_ptr<Model> host_model);

/// A kind of model with its data. The workers of a process share it.
class Task {
 public:
  virtual ~Task() = default;

  /// Only the training part is never empty.
  [[nodiscard]] virtual std::size_t samples(Part part) const = 0;
  /// Whether samples are windows on a text.
  [[nodiscard]] virtual bool is_text() const { return false; }
  /// Whether the text's tokens are bytes, so that the loss converts to bits per byte.
  [[nodiscard]] virtual bool predicts_bytes() const { return false; }
  /// Whether each window must follow the one before it, whose state the model carries over.
  [[nodiscard]] virtual bool reads_in_order() const { return false; }
  /// What was guessed about the data.
  [[nodiscard]] virtual std::vector<std::string> notes() const { return {}; }
  /// Whether top-1 and top-5 mean anything.
  [[nodiscard]] virtual bool classifies() const = 0;
  /// The class of each training sample, if they have one.
  [[nodiscard]] virtual std::span<const int> labels() const { return {}; }
  /// Equal on two ranks only if their data are.
  [[nodiscard]] virtual std::string fingerprint() const = 0;
  /// What a user of the saved model needs to know.
  [[nodiscard]] virtual std::map<std::string, std::string> metadata() const = 0;

  /// All workers get the same starting values.
  [[nodiscard]] virtual std::unique_ptr<Model> make_model(int worker, std::uint64_t seed,
                                                          Device device) const = 0;
};

struct Settings;

/// Throws an InputError for settings that `load_task` would refuse whatever the data.
void check_model(const Settings& settings);

std::unique_ptr<const Task> load_task(const Settings& settings);

std::vector<Listing> known_models();

}  // namespace gossip::app
