#include "commands/unused_folder.hpp"

#include <gossip/util/output_file.hpp>

namespace gossip::app {
namespace {

namespace fs = std::filesystem;

/// Reserves a folder against jobs that start at the same time, until the run has written to it.
class Reservation {
 public:
  explicit Reservation(const std::string& wanted)
      : folder_(try_to_take(wanted) ? wanted : dated_name(wanted + '-', try_to_take)) {}
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation() {
    std::error_code ignored;
    fs::remove(folder_ / marker, ignored);
    fs::remove(folder_, ignored);  // It is empty only if the run was refused.
  }

  [[nodiscard]] const fs::path& folder() const { return folder_; }

 private:
  static constexpr const char* marker = ".reserved";

  /// This is atomic: if several processes create the same directory, only one succeeds.
  static bool try_to_take(const fs::path& folder) {
    return !is_present(folder / "config.toml") && make_folder(folder / marker);
  }

  fs::path folder_;
};

}  // namespace

void train_beside_earlier_runs(Job& job, Settings settings) {
  std::optional<Reservation> reservation;
  // The other ranks learn the folder from rank 0.
  job.propagate_errors([&] {
    if (job.is_root()) settings.out = reservation.emplace(settings.out).folder();
  });
  train(job, std::move(settings));
}

}  // namespace gossip::app
