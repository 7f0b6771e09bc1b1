// Tensors that are not trained or gossiped, such as batch-norm statistics.
#pragma once

#include <gossip/communicator.hpp>
#include <gossip/parameter.hpp>

namespace gossip {

/// One tensor after the other.
std::vector<float> values_of(const std::vector<Parameter>& buffers, Stream stream = {});
void set_values(const std::vector<Parameter>& buffers, std::span<const float> values,
                Stream stream = {});

/// Collective. Where the workers agree on a value, it is exact.
std::vector<float> mean_of(Communicator& world, const std::vector<Parameter>& buffers,
                           Stream stream = {});

/// While it exists, the buffers hold their mean over the workers.
class [[nodiscard]] AveragedBuffers {
 public:
  /// Collective.
  AveragedBuffers(Communicator& world, std::vector<Parameter> buffers, Stream stream = {});
  AveragedBuffers(const AveragedBuffers&) = delete;
  AveragedBuffers& operator=(const AveragedBuffers&) = delete;
  ~AveragedBuffers();

 private:
  std::vector<Parameter> buffers_;
  Stream stream_;
  std::vector<float> own_;
};

}  // namespace gossip
