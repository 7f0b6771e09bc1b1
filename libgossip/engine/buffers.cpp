#include "libgossip/engine/planner.hpp"
#include "libgossip/model/tensors.hpp"

#include <gossip/buffer.hpp>
#include <gossip/buffers.hpp>
#include <gossip/util/checksum.hpp>

namespace gossip {

std::vector<float> values_of(const std::vector<Parameter>& buffers, Stream stream) {
  std::vector<float> values;
  for (const Parameter& buffer : buffers) {
    require_float32(buffer);
    const auto [data, size, device] = buffer.value;
    values.resize(values.size() + size);
    copy_bytes(values.data() + values.size() - size, data, size * sizeof(float), device, stream);
  }
  return values;
}

void set_values(const std::vector<Parameter>& buffers, std::span<const float> values,
                Stream stream) {
  for (const Parameter& buffer : buffers) {
    require_float32(buffer);
    const auto [data, size, device] = buffer.value;
    copy_bytes(data, values.data(), size * sizeof(float), device, stream);
    values = values.subspan(size);
  }
}

namespace {

/// Collective. `mean` holds this worker's values at first.
void average_values(Communicator& world, const std::vector<Parameter>& buffers,
                    std::vector<float>& mean) {
  require_same_tensors(world, buffers);
  std::vector<std::span<float>> parts;
  std::vector<std::uint32_t> checksums;
  for (std::span<float> rest = mean; const Parameter& buffer : buffers) {
    checksums.push_back(Checksum().add(parts.emplace_back(rest.first(buffer.value.size))).value());
    checksums.push_back(~checksums.back());  // One maximum then gives the minimum too.
    rest = rest.subspan(buffer.value.size);
  }
  world.all_reduce(std::span(checksums), Reduction::max);

  // A tensor that all workers agree on, such as a frozen one, is not sent.
  std::vector<double> sums;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (checksums[2 * i] == ~checksums[2 * i + 1]) parts[i] = {};
    sums.insert(sums.end(), parts[i].begin(), parts[i].end());
  }
  world.all_reduce(std::span(sums));
  for (auto sum = sums.begin(); const std::span<float> part : parts) {
    for (float& value : part) value = static_cast<float>(*sum++ / world.size());
  }
}

}  // namespace

std::vector<float> mean_of(Communicator& world, const std::vector<Parameter>& buffers,
                           Stream stream) {
  std::vector<float> mean;
  world.retry_on_failure([&] {
    mean = values_of(buffers, stream);
    average_values(world, buffers, mean);
  });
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
    return;  // The device has failed, and the next step reports that.
  }
}

}  // namespace gossip
