#include "records/run_folder.hpp"

#include "system/job.hpp"
#include "util/json.hpp"

#include <gossip/checkpoint.hpp>
#include <gossip/version.hpp>

#include <fmt/chrono.h>

#include <array>
#include <ctime>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

constexpr std::array run_files{"summary.json", "model.safetensors", "best.safetensors",
                               "metrics.jsonl", "config.toml"};

/// Returns true only if the file is certainly missing: a transient I/O error must not end a run.
bool is_gone(const fs::path& path) {
  std::error_code ignored;
  return fs::status(path, ignored).type() == fs::file_type::not_found;
}

}  // namespace

std::string dated_name(const std::string& prefix,
                       const std::function<bool(const std::string&)>& try_to_take) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string stem = fmt::format("{}{:%Y%m%d-%H%M%S}", prefix, local);
  std::string name = stem;
  for (int number = 2; !try_to_take(name); ++number) name = fmt::format("{}-{}", stem, number);
  return name;
}

std::string unused_run_name(const std::string& prefix) {
  return dated_name(prefix, [](const std::string& name) { return !is_present(name); });
}

Json read_summary(const fs::path& folder) { return read_json(folder / "summary.json"); }

RunFolder::RunFolder(Settings settings, Command command)
    : settings_(std::move(settings)), command_(command) {}

void RunFolder::reserve(Communicator& world) {
  std::string name = settings_.out;
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    // Another job may take an unused name before this one has created the folder.
    const bool is_named = name != "auto";
    while (!make_folder(is_named ? name : name = unused_run_name()) && !is_named) continue;
    path_ = name;
    lock_.emplace(path_);
    if (!settings_.overwrite) refuse_earlier_run();
  });
  world.broadcast(name);
  std::call_once(named_once_, [&] {
    if (path_.empty()) path_ = name;
  });
}

void RunFolder::refuse_earlier_run() const {
  const bool has_checkpoints = !list_checkpoints(checkpoints()).empty();
  if (settings_.resume) {
    if (has_checkpoints || read_summary(path_).value("status", "") != "done") return;
    throw InputError(
        fmt::format("'{}' holds a finished run with no checkpoint to resume from; give another "
                    "folder with --out, or pass --overwrite",
                    path_.string()));
  }
  const auto* const file =
      std::ranges::find_if(run_files, [&](const char* name) { return is_present(path_ / name); });
  if (file == run_files.end() && !has_checkpoints) return;
  throw InputError(fmt::format(
      "'{}' already holds a run (it has {}); give another folder with --out, or pass {}--overwrite",
      path_.string(), has_checkpoints ? "checkpoints" : *file,
      has_checkpoints ? "--resume or " : ""));
}

void RunFolder::claim(Communicator& world, std::optional<std::uint64_t> metrics_kept) {
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    FencingLink::remove_all(path_);
    if (!metrics_kept) prune_checkpoints(checkpoints(), 0);
    for (const char* file : std::span(run_files).first(metrics_kept ? 1 : run_files.size())) {
      remove_if_present(path_ / file);
    }
    replace_file(path_ / "config.toml", config_);
    open_metrics(metrics_kept.value_or(0));
  });
  if (settings_.continues_on_failure()) link_.create(world, path_);
  claimed_ = true;
}

void RunFolder::take_over(Communicator& world,
                          const std::function<std::size_t(std::string_view)>& valid_bytes) {
  link_.renew(world);
  world.propagate_errors([&] {
    if (world.rank() != 0) return;
    lock_.reset();
    FolderLock::break_lock(link_.path());
    lock_.emplace(link_.path());
    // The failed worker may have reported its own error, or the end of a run that must end again.
    remove_if_present(writable("summary.json"));
    summarised_ = false;
    // It may still have the file open, so a copy takes its place.
    std::string metrics = read_if_present(writable("metrics.jsonl")).value_or("");
    metrics.resize(valid_bytes(metrics));
    replace_file(writable("metrics.jsonl"), metrics);
    open_metrics(metrics.size());
  });
}

fs::path RunFolder::writable(std::string_view name) const {
  const fs::path link = link_.path();
  return (link.empty() ? path_ : link) / name;
}

void RunFolder::open_metrics(std::uint64_t kept) {
  metrics_.emplace(writable("metrics.jsonl"), kept);
  metrics_file_ = status_if_present(writable("metrics.jsonl"));
}

bool RunFolder::is_lost() const {
  if (!metrics_file_) return false;
  // Writes to an open file succeed even after it has been deleted, so its name must be checked.
  const fs::path metrics = path_ / "metrics.jsonl";
  FileStatus current{};
  const bool is_replaced =
      stat(metrics.c_str(), &current) == 0 && !is_same_file(current, *metrics_file_);
  return is_replaced || is_gone(metrics) || lock_->was_taken_over();
}

void RunFolder::require_intact() {
  last_check_ = std::chrono::steady_clock::now();
  if (is_lost()) {
    throw InputError(fmt::format(
        "'{}' or its metrics.jsonl was deleted, moved or taken by another job during the run; "
        "start again, with --resume if the checkpoints are still there",
        path_.string()));
  }
  if (!is_gone(path_ / "config.toml")) return;
  replace_file(writable("config.toml"), config_);
  fmt::print(stderr,
             "warning: config.toml was deleted during the run, and has been written again\n");
}

OutputFile& RunFolder::metrics() {
  require_intact();
  return *metrics_;
}

void RunFolder::append_metrics(const Json& record) {
  // On a shared file system, a check for every record would slow down short steps.
  if (std::chrono::steady_clock::now() - last_check_ > std::chrono::seconds(1)) require_intact();
  metrics_->write(to_text(record, -1));
}

void RunFolder::write_model(std::string_view safetensors) {
  require_intact();
  replace_file(writable("model.safetensors"), safetensors);
}

void RunFolder::write_best_model(std::string_view safetensors) {
  require_intact();
  replace_file(writable("best.safetensors"), safetensors);
}

void RunFolder::write_summary(const Json& summary) {
  if (metrics_) require_intact();  // Any rank may record a failure, but only rank 0 can check.
  replace_file(writable("summary.json"), to_text(summary, 2));
  summarised_ = true;
}

void RunFolder::record_failure_of(const std::function<void()>& run) {
  try {
    run();
  } catch (const std::exception& error) {
    const auto* const known = dynamic_cast<const Error*>(&error);
    const bool left_to_rank_0 =
        known != nullptr && known->scope() == Error::Scope::all_workers && !metrics_;
    if (!claimed_ || summarised_ || left_to_rank_0) throw;
    const std::exception_ptr cause = std::current_exception();
    try {
      write_summary({{"status", outcome_of(error).status},
                     {"error", error.what()},
                     {"workers", settings_.workers.value_or(1)},
                     {"steps", steps_.load()},
                     {"version", version()}});
    } catch (const InputError&) {
      std::rethrow_exception(cause);  // The original error matters more.
    }
    throw;
  }
}

}  // namespace gossip::app
