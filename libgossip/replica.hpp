#pragma once

#include "libgossip/ballot.hpp"
#include "libgossip/stepper.hpp"

#include <map>

namespace gossip {

struct Manifest;

/// One rank's copy of the model with all that moves it: what a Gossiper is a handle on.
class Replica {
 public:
  Replica(Communicator world, const std::vector<Parameter>& parameters, Options options, Role role);
  ~Replica();

  StepResult step();
  StepResult join();
  void raise(std::uint32_t flags) { ballot_->raise(flags); }
  std::uint32_t collect_flags();

  /// Collective the first time for each number of peers.
  std::shared_ptr<const Plan> plan_for(std::optional<int> peers);
  void set_peers(int peers);

  void lend_average();
  void take_back_average() noexcept;
  void adopt_average();
  double distance_to_lent_average();
  void broadcast_values(int root);
  void broadcast_local_state(int root);

  std::filesystem::path save(const std::filesystem::path& folder, const Extras& extras, int keep);
  std::optional<Restored> load(const std::filesystem::path& folder,
                               const std::vector<Parameter>& buffers);

  [[nodiscard]] double& lr() { return lr_; }
  [[nodiscard]] Buffer momentum() const;
  [[nodiscard]] Communicator& world() { return world_; }
  [[nodiscard]] const Plan& plan() const { return *stepper_->worker().plan; }
  [[nodiscard]] Backend& backend() const { return *backend_; }
  [[nodiscard]] Tensors& tensors() const { return *tensors_; }
  [[nodiscard]] Transport& transport() const { return *world_.state().transport; }

 private:
  /// Raised in every step that a trainer takes. A vote without it shows that all have joined.
  static constexpr Ballot::Flags still_working = Ballot::Flags{1} << 32;

  /// Returns whether a vote has found all workers idle.
  bool advance(bool idle);
  StepResult report(double waited_before);
  [[nodiscard]] double seconds_waited() const;
  /// Collective. Lets transfers end.
  void settle();

  void require_own_values(const char* action) const;
  void assign(Vector target, const Sum& sum);
  Buffer copy_of_values();
  Buffer values_of(int root);
  /// Lets `collective` change floats in host memory.
  void on_host(const Buffer& floats, const std::function<void(std::span<float>)>& collective);
  Buffer average();

  // In checkpoints/.
  /// The parameters and `buffers`, under their names in a checkpoint.
  [[nodiscard]] std::vector<Parameter> stored_tensors(const std::vector<Parameter>& buffers) const;
  void persist(Archive& archive, const std::vector<Parameter>& stored);
  void restore(const Manifest& manifest, const std::vector<Parameter>& own, Restored& restored);
  void pool_state(const Manifest& manifest, const std::filesystem::path& checkpoint);

  Communicator world_;
  Options options_;
  Role role_;
  BackendRequest request_;
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Tensors> tensors_;
  std::map<std::optional<int>, std::shared_ptr<const Plan>> plans_;
  std::unique_ptr<Stepper> stepper_;
  std::optional<Ballot> ballot_;
  Pass pass_;
  std::optional<Buffer> own_values_;  // while the average is lent

  // Of a Mixer's only `slowmo` reads it, and any constant gives that the same result.
  double lr_ = role_ == Role::mixer ? 1 : options_.lr;
  int peers_set_ = 0;
  std::vector<std::filesystem::path> damaged_;  // checkpoints that a new one is to replace
  std::uint64_t bits_reported_ = 0;
  std::uint32_t flags_heard_ = 0;  // and not yet reported
  // Of an asynchronous worker.
  bool settled_ = true;
  std::optional<double> last_step_time_;
  double pace_ = 0;
};

}  // namespace gossip
