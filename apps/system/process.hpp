#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gossip::app {

using Strings = std::vector<std::string>;

/// A child process, started without a shell and with no standard input. It has its own process
/// group, so that Ctrl-C reaches only the parent, and it gets SIGTERM if the parent dies.
class Process {
 public:
  struct Request {
    Strings command;
    std::map<std::string, std::string> environment{};  // It extends the parent's environment.
    /// The descriptor for the child's stdout and stderr, or -1 to inherit the parent's.
    int output = -1;
    /// The cores to bind the child to, if any.
    std::vector<int> cores{};
    /// The descriptor for the child's stderr, if that is to be separate from `output`.
    int errors = -1;
    /// The child inherits no variable whose name starts with one of these prefixes.
    Strings unset{};
  };

  /// Throws an InputError if there is no such program.
  explicit Process(const Request& request);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Terminates the child if it is still running.
  ~Process();

  /// Returns the exit status, or 128 plus the number of the signal that killed the child. Returns
  /// nothing if it is still running after `seconds`.
  std::optional<int> wait(double seconds);
  void signal(int number) const;

 private:
  pid_t id_ = -1;
  std::optional<int> status_;
};

struct CommandResult {
  static constexpr int timed_out = 124;

  /// Returns a description of why the command failed.
  [[nodiscard]] std::string failure_reason() const;

  int status;
  std::string output;
  std::string errors{};
};

/// Runs a command for at most `seconds`. Both its stdout and its stderr go into `output`.
CommandResult capture(const Strings& command, double seconds = 60);

/// Runs a command whose output will be parsed, and so keeps its stdout and stderr separate.
CommandResult query(Process::Request request, double seconds = 60);

/// Searches the PATH for a program, as a shell would.
std::optional<std::filesystem::path> find_program(const std::string& name);

/// Quotes the arguments so that a shell reads them back exactly.
std::string shell_line(const Strings& words);

}  // namespace gossip::app
