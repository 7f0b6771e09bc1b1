#pragma once

#include "libgossip/model/state.hpp"
#include "libgossip/model/tensors.hpp"

#include <deque>

namespace gossip {

/// A run of consecutive tensors, with their back end and their state. It is the unit of work: one
/// pass covers a bucket, and one message carries it. As with a bucket of PyTorch's DDP, its message
/// can leave while the next bucket is still being computed. It knows no communicator.
///
/// Its vectors are slices of the model's, so the optimizer's state has one layout for any number
/// of buckets.
class Bucket {
 public:
  /// Makes bucket `index`, which has the tensors from `bounds[index]` up to `bounds[index + 1]`.
  Bucket(Tensors& all_tensors, State& all_state, const std::vector<std::size_t>& bounds,
         std::size_t index, const BackendRequest& request);

  /// Returns the position of the bucket's first tensor in the model.
  [[nodiscard]] std::size_t first() const { return first_; }
  /// Returns the names, shapes and memory of the bucket's tensors.
  [[nodiscard]] std::span<const Parameter> parameters() const { return parameters_; }
  [[nodiscard]] Backend& backend() const { return backend_ ? *backend_ : tensors.backend(); }

  /// Returns the bucket's part of a model-sized operand.
  [[nodiscard]] Vector slice(Vector whole) const;
  [[nodiscard]] Vector values() const { return slice(tensors.values()); }
  [[nodiscard]] Vector halves() const { return slice(tensors.halves()); }
  /// Returns the bucket's part of a vector in the state.
  [[nodiscard]] Vector vector(const std::string& name, Lifetime lifetime) const {
    return slice(flat(state.vector(name, lifetime)));
  }
  /// Returns the same part as a range of bytes.
  [[nodiscard]] Buffer buffer(const std::string& name, Lifetime lifetime) const;
  /// Returns the bucket's own instance of a number in the state.
  [[nodiscard]] double& scalar(const std::string& name, Lifetime lifetime, double initial) const {
    return state.numbers(name, buckets_, lifetime, initial).as<double>()[index_];
  }

  /// Returns the codec of the job's compressor for the encoder of that name, and creates the
  /// compressor's state. Messages in flight point to their codec, so the bucket keeps it across a
  /// change of plan.
  Codec& codec(const std::shared_ptr<const Compressor>& compressor, const std::string& name);
  /// Returns the codec of "none".
  Codec& lossless_codec();
  [[nodiscard]] std::size_t encoders() const { return codecs_.size(); }

  // These two cover the whole model.
  Tensors& tensors;
  State& state;
  /// The number of cuts before this bucket, which includes those in other ranks' slices.
  std::size_t number = 0;
  // These get their buffers only in a step, so the planner counts them in order to know the memory.
  std::size_t exchanges_made = 0;
  std::size_t rings_made = 0;

 private:
  std::size_t index_;
  std::size_t buckets_;
  std::size_t first_;
  std::span<const Parameter> parameters_;
  std::unique_ptr<Backend> backend_;  // It is null if this is the only bucket.
  std::map<std::string, std::unique_ptr<Codec>> codecs_;
  std::unique_ptr<Codec> lossless_codec_;
};

/// The positions of the tensors that start a new bucket, in ascending order and without 0.
using Cuts = std::vector<std::size_t>;

/// Cuts at the tensor boundaries that are nearest to `count` equal parts. No part is empty, so
/// there are fewer if the tensors are too few.
Cuts cut_evenly(const Layout& layout, int count);

/// The tensors that one rank updates, cut into buckets. In a node group they are the rank's slice.
struct Model {
  /// The cuts may be those of a larger model, in which `tensors` start at `first_tensor`.
  Model(Tensors& tensors, const BackendRequest& request, const Cuts& cuts = {},
        std::size_t first_tensor = 0);

  State state;
  /// This bucket spans all the others, for work that cannot be split.
  Bucket whole;
  std::deque<Bucket> buckets;
};

}  // namespace gossip
