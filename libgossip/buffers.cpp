#include "libgossip/tensor_agreement.hpp"

#include <gossip/buffer.hpp>
#include <gossip/buffers.hpp>

namespace gossip {

std::vector<float> values_of(const std::vector<Parameter>& buffers, Stream stream) {
  std::vector<float> values;
  for (const Parameter& buffer : buffers) {
    const auto [data, size, device] = buffer.value;
    values.resize(values.size() + size);
    copy_bytes(values.data() + values.size() - size, data, size * sizeof(float), device, stream);
  }
  return values;
}

void set_values(const std::vector<Parameter>& buffers, std::span<const float> values,
                Stream stream) {
  for (const Parameter& buffer : buffers) {
    const auto [data, size, device] = buffer.value;
    copy_bytes(data, values.data(), size * sizeof(float), device, stream);
    values = values.subspan(size);
  }
}

std::vector<float> mean_of(Communicator& world, const std::vector<Parameter>& buffers,
                           Stream stream) {
  require_same_tensors(world, buffers);
  std::vector<float> mean = values_of(buffers, stream);
  std::vector<double> sums(mean.begin(), mean.end());
  world.all_reduce(std::span(sums));
  for (std::size_t i = 0; i < mean.size(); ++i)
    mean[i] = static_cast<float>(sums[i] / world.size());
  return mean;
}

AveragedBuffers::AveragedBuffers(Communicator& world, std::vector<Parameter> buffers, Stream stream)
    : buffers_(std::move(buffers)), stream_(stream), own_(values_of(buffers_, stream_)) {
  set_values(buffers_, mean_of(world, buffers_, stream_), stream_);
}

AveragedBuffers::~AveragedBuffers() {
  try {
    set_values(buffers_, own_, stream_);
  } catch (const std::exception&) {
    return;  // a failed device, which the next step reports
  }
}

}  // namespace gossip
