#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace gossip::app {

using Words = std::vector<std::string>;

/// A child, started without a shell and with no input. It has a process group of its own, so that
/// Ctrl-C reaches only this process; and it gets SIGTERM if this process dies.
class Process {
 public:
  struct Request {
    Words command;
    std::map<std::string, std::string> environment{};  // added to this process's
    /// A descriptor for its output and errors, if not this process's.
    int output = -1;
    /// To which it is bound, if any.
    std::vector<int> cores{};
    /// A descriptor for its errors, if they are to be kept apart from `output`.
    int errors = -1;
    /// It inherits no variable whose name starts with one of these.
    Words unset{};
  };

  /// Throws an InputError if there is no such program.
  explicit Process(const Request& request);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  /// Ends it, if it still runs.
  ~Process();

  /// Its exit status, or 128 plus the signal that ended it. None if it runs on for `seconds`.
  std::optional<int> wait(double seconds);
  void signal(int number) const;

 private:
  pid_t id_ = -1;
  std::optional<int> status_;
};

struct Captured {
  int status;        // 124 if it took too long
  std::string text;  // output and errors
};

Captured capture(const Words& command, double seconds = 60);

struct Reply {
  static constexpr int timed_out = 124;

  /// Says why the command failed.
  [[nodiscard]] std::string complaint() const;

  int status;
  std::string output;
  std::string errors;
};

/// Runs a command whose output is to be parsed, and so must be free of its warnings.
Reply query(Process::Request request, double seconds = 60);

/// As a shell would look for it.
std::optional<std::filesystem::path> find_program(const std::string& name);
std::string this_program();
/// Those that this process may use.
std::vector<int> usable_cores();
/// Empty if it is not set.
std::string from_environment(const char* name);

/// A line that a shell reads back as exactly these words.
std::string shell_line(const Words& words);

}  // namespace gossip::app
