#pragma once

#include <gossip/buffer.hpp>

#include <functional>
#include <memory>
#include <string>

namespace gossip::bench {

/// Times the work that a call queues on a device's default stream.
class DeviceClock {
 public:
  struct Reading {
    double seconds = 0;
    /// Time that the host took to queue the work is part of `seconds`.
    bool includes_host = true;
  };

  virtual ~DeviceClock() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  /// The device starts only when `queue` has returned, or after `hold_seconds`, so that it does not
  /// wait for the host between two kernels. The work has been done when this returns.
  virtual Reading time(const std::function<void()>& queue, double hold_seconds) = 0;
  /// Queues a copy, without waiting for it if the clock can do that.
  virtual void copy(const Buffer& to, const Buffer& from) = 0;
};

/// Returns a clock that reads CUDA events, or null in a build without the real CUDA runtime.
std::unique_ptr<DeviceClock> make_event_clock(Device device);

}  // namespace gossip::bench
