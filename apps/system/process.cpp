#include "system/process.hpp"

#include "system/environment.hpp"

#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fcntl.h>
#include <fmt/format.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

std::vector<char*> pointers_to(Strings& words) {
  std::vector<char*> pointers;
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

Strings environment_for(const Process::Request& request) {
  const auto& added = request.environment;
  Strings entries;
  for (char** each = environ; *each != nullptr; ++each) {
    const std::string entry = *each;
    const bool is_unset = std::ranges::any_of(
        request.unset, [&](const std::string& prefix) { return entry.starts_with(prefix); });
    if (!is_unset && !added.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

[[noreturn]] void refuse_start(const std::string& name) {
  throw Error(fmt::format("cannot start '{}': {}", name, std::generic_category().message(errno)));
}

/// Collects a child's output. Unlike a pipe, it need not be drained while the child runs.
class MemoryFile {
 public:
  explicit MemoryFile(const std::string& program)
      : descriptor_(memfd_create("output", MFD_CLOEXEC)) {
    if (descriptor_ < 0) refuse_start(program);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;
  ~MemoryFile() { close(descriptor_); }

  [[nodiscard]] int descriptor() const { return descriptor_; }
  [[nodiscard]] std::string text() const {
    std::string bytes(lseek(descriptor_, 0, SEEK_END), '\0');
    bytes.resize(std::max<ssize_t>(0, pread(descriptor_, bytes.data(), bytes.size(), 0)));
    return bytes;
  }

 private:
  int descriptor_;
};

}  // namespace

Process::Process(const Request& request) {
  Strings command = request.command;
  const std::optional<fs::path> program = find_program(command.front());
  if (!program) {
    throw InputError(fmt::format("there is no program '{}'; install it, or put it on the PATH",
                                 command.front()));
  }
  Strings environment = environment_for(request);
  const std::vector<char*> arguments = pointers_to(command);
  const std::vector<char*> variables = pointers_to(environment);
  cpu_set_t cores{};
  for (const int core : request.cores) CPU_SET(core, &cores);
  std::fflush(nullptr);
  id_ = fork();
  if (id_ < 0) refuse_start(command.front());
  if (id_ > 0) return;

  // Other threads may have held locks at the fork, so the child makes only system calls.
  setpgid(0, 0);
  if (!request.cores.empty()) sched_setaffinity(0, sizeof cores, &cores);
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGTTOU, SIG_IGN);  // The child writes to the terminal from the background.
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  if (request.output >= 0) {
    dup2(request.output, STDOUT_FILENO);
    dup2(request.errors >= 0 ? request.errors : request.output, STDERR_FILENO);
  }
  execve(program->c_str(), arguments.data(), variables.data());
  _exit(126);
}

Process::~Process() {
  constexpr double timeout_seconds = 5;
  signal(SIGTERM);
  if (wait(timeout_seconds)) return;
  signal(SIGKILL);
  wait(timeout_seconds);
}

std::optional<int> Process::wait(double seconds) {
  using namespace std::chrono;
  const auto end = steady_clock::now() + duration<double>(seconds);
  while (!status_) {
    if (int how = 0; waitpid(id_, &how, WNOHANG) != 0) {
      status_ = WIFSIGNALED(how) ? 128 + WTERMSIG(how) : WEXITSTATUS(how);
    } else if (steady_clock::now() >= end) {
      break;
    } else {
      std::this_thread::sleep_for(10ms);
    }
  }
  return status_;
}

void Process::signal(int number) const {
  if (!status_) kill(id_, number);
}

CommandResult capture(const Strings& command, double seconds) {
  const MemoryFile both(command.front());
  Process process({.command = command, .output = both.descriptor()});
  return {process.wait(seconds).value_or(CommandResult::timed_out), both.text()};
}

CommandResult query(Process::Request request, double seconds) {
  const MemoryFile output(request.command.front());
  const MemoryFile errors(request.command.front());
  request.output = output.descriptor();
  request.errors = errors.descriptor();
  return {Process(request).wait(seconds).value_or(CommandResult::timed_out), output.text(),
          errors.text()};
}

std::string CommandResult::failure_reason() const {
  if (status == timed_out) return "it did not answer in time";
  const std::string text(trim(errors + output));
  return text.empty() ? fmt::format("it ended with status {}", status) : text;
}

std::optional<fs::path> find_program(const std::string& name) {
  const bool is_path = name.find('/') != std::string::npos;
  for (const std::string& folder : is_path ? Strings{""} : split(from_environment("PATH"), ':')) {
    fs::path path = fs::path(folder) / name;
    if (std::error_code ignored;
        fs::is_regular_file(path, ignored) && access(path.c_str(), X_OK) == 0)
      return path;
  }
  return std::nullopt;
}

std::string shell_line(const Strings& words) {
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("+,-./:=@_").find(static_cast<char>(letter)) != std::string::npos;
  };
  std::string line;
  for (const std::string& word : words) {
    if (!line.empty()) line += ' ';
    if (!word.empty() && std::ranges::all_of(word, is_plain)) {
      line += word;
      continue;
    }
    line += '\'';
    for (const char letter : word) line += letter == '\'' ? "'\\''" : std::string(1, letter);
    line += '\'';
  }
  return line;
}

}  // namespace gossip::app
