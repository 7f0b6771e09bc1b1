#include <gossip/catalogue.hpp>
#include <gossip/device.hpp>
#include <gossip/error.hpp>

namespace gossip {

std::string to_string(Device device) {
  return device.is_cuda() ? "cuda:" + std::to_string(device.index) : "cpu";
}

Device choose_device(std::string_view name, int local_rank) {
  if (name == "cpu") return Device::cpu();
  if (name != "auto" && name != "cuda") refuse_unknown("device", name, {"auto", "cpu", "cuda"});
  const CudaDevices found = find_cuda_devices();
  if (found.count > 0) return Device::cuda(local_rank % found.count);
  if (name == "cuda") throw InputError("cannot use CUDA: " + found.why_none + ", or use the CPU");
  return Device::cpu();
}

}  // namespace gossip
