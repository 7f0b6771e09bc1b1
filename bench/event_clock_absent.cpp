#include "bench/device_clock.hpp"

std::unique_ptr<gossip::bench::DeviceClock> gossip::bench::make_event_clock(Device /*device*/) {
  return nullptr;
}
