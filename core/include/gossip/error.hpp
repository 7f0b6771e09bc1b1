#pragma once

#include <stdexcept>
#include <string>

namespace gossip {

/// The base of everything that the library throws. The text names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  enum class Scope { this_worker, all_workers };

  explicit Error(const std::string& message, Scope scope = Scope::this_worker)
      : std::runtime_error(message), scope_(scope) {}

  /// With `all_workers` the others throw the same error, so one of them reporting it is enough.
  [[nodiscard]] Scope scope() const noexcept { return scope_; }

 private:
  Scope scope_;
};

/// Options, arguments or files that cannot be used as they are.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A peer failed, hung or can never answer. The communicator is dead afterwards.
class PeerError : public Error {
 public:
  using Error::Error;
};

}  // namespace gossip
