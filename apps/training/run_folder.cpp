#include "training/run_folder.hpp"

#include "commands/job.hpp"
#include "training/config_file.hpp"
#include "training/json.hpp"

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

bool is_there(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

}  // namespace

std::string unused_run_name() {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  const std::string stem = fmt::format("runs/{:%Y%m%d-%H%M%S}", local);
  std::string name = stem;
  for (int number = 2; is_there(name); ++number) name = fmt::format("{}-{}", stem, number);
  return name;
}

Json read_summary(const fs::path& folder) { return read_json(folder / "summary.json"); }

RunFolder::RunFolder(Settings settings, Command command)
    : settings_(std::move(settings)), command_(command) {}

void RunFolder::reserve(Communicator& world) {
  std::string name = settings_.out;
  world.together([&] {
    if (world.rank() != 0) return;
    // Another job may take the name between the looking and the making.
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
        fmt::format("'{}' holds a finished run with no checkpoint to go on from; give another "
                    "folder with --out, or pass --overwrite",
                    path_.string()));
  }
  const auto* const file =
      std::ranges::find_if(run_files, [&](const char* name) { return is_there(path_ / name); });
  if (file == run_files.end() && !has_checkpoints) return;
  throw InputError(fmt::format(
      "'{}' already holds a run (it has {}); give another folder with --out, or pass {}--overwrite",
      path_.string(), has_checkpoints ? "checkpoints" : *file,
      has_checkpoints ? "--resume or " : ""));
}

void RunFolder::claim(Communicator& world, std::optional<std::uint64_t> metrics_kept) {
  world.together([&] {
    if (world.rank() != 0) return;
    std::error_code ignored;
    if (!metrics_kept) prune_checkpoints(checkpoints(), 0);
    for (const char* file : std::span(run_files).first(metrics_kept ? 1 : run_files.size())) {
      fs::remove(path_ / file, ignored);
    }
    replace_file(path_ / "config.toml", to_config(portable(settings_), command_));
    metrics_.emplace(path_ / "metrics.jsonl", metrics_kept.value_or(0));
  });
  claimed_ = true;
}

void RunFolder::append_metrics(const Json& record) { metrics_->write(to_text(record, -1)); }

void RunFolder::write_model(std::string_view safetensors) {
  replace_file(path_ / "model.safetensors", safetensors);
}

void RunFolder::write_best_model(std::string_view safetensors) {
  replace_file(path_ / "best.safetensors", safetensors);
}

void RunFolder::write_summary(const Json& summary) {
  replace_file(path_ / "summary.json", to_text(summary, 2));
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
      write_summary({{"status", ending_of(error).status},
                     {"error", error.what()},
                     {"workers", settings_.workers.value_or(1)},
                     {"steps", steps_.load()},
                     {"version", version()}});
    } catch (const InputError&) {
      std::rethrow_exception(cause);  // that the summary failed too is the lesser news
    }
    throw;
  }
}

}  // namespace gossip::app
