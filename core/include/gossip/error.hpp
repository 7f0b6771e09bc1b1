#pragma once

#include <stdexcept>
#include <string>

namespace gossip {

/// The base class of the library's exceptions. The message names the cause and the remedy.
class Error : public std::runtime_error {
 public:
  enum class Scope { this_worker, all_workers };

  explicit Error(const std::string& message, Scope scope = Scope::this_worker)
      : std::runtime_error(message), scope_(scope) {}

  /// Returns `all_workers` if every worker throws this error, so that only one need report it.
  [[nodiscard]] Scope scope() const noexcept { return scope_; }

 private:
  Scope scope_;
};

/// Reports an invalid option, argument or file.
class InputError : public Error {
 public:
  using Error::Error;
};

/// Reports that a peer failed, hung or can never answer. Unless the error's scope is `all_workers`
/// or it is a WorkerFailure, the communicator is unusable afterwards.
class PeerError : public Error {
 public:
  using Error::Error;
};

/// Reports that a worker has failed in a job that continues without it. Steps and collectives catch
/// this and recover, so a trainer sees it only from the calls that `Communicator` names.
class WorkerFailure : public PeerError {
 public:
  WorkerFailure()
      : PeerError(
            "a worker has failed; make this call inside retry_on_failure() to repeat it with the "
            "remaining workers") {}
};

/// A step throws this on all workers once fewer than `Options::min_workers` are left. It has
/// changed nothing, and they can still save a checkpoint.
class TooFewWorkers : public PeerError {
 public:
  explicit TooFewWorkers(const std::string& message) : PeerError(message, Scope::all_workers) {}
};

}  // namespace gossip
