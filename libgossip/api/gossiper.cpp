#include "libgossip/checkpoint/checkpoint.hpp"
#include "libgossip/config/config.hpp"

#include <gossip/gossiper.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

namespace gossip {

AveragedScope::AveragedScope(std::shared_ptr<Replica> replica, std::shared_ptr<void> held)
    : held_(std::move(held)), replica_(std::move(replica)) {
  replica_->swap_in_average();
}

AveragedScope::~AveragedScope() { replica_->swap_out_average(); }

double AveragedScope::consensus_distance() const { return replica_->distance_to_average(); }

StepResult Gossiper::join() { return replica_->join(); }
void Gossiper::raise(std::uint32_t flags) { replica_->raise(flags); }
std::uint32_t Gossiper::collect_flags() { return replica_->collect_flags(); }

void Gossiper::set_peers(int peers) { replica_->set_peers(peers); }
ResolvedOptions Gossiper::prepare_peers(int peers) {
  ResolvedOptions resolved;
  replica_->run_collective([&] { resolved = resolved_options_of(*replica_->plan_for(peers)); });
  return resolved;
}

AveragedScope Gossiper::averaged() { return averaged_holding(nullptr); }
AveragedScope Gossiper::averaged_holding(std::shared_ptr<void> held) {
  return {replica_, std::move(held)};
}
void Gossiper::average_parameters() { replica_->adopt_average(); }
void Gossiper::broadcast_parameters(int root) { replica_->broadcast_values(root); }
void Gossiper::reset_state() { replica_->reset_state(); }
double Gossiper::consensus_distance() { return averaged().consensus_distance(); }

std::filesystem::path Gossiper::save(const std::filesystem::path& folder,
                                     const TrainerState& trainer_state, int keep) {
  replica_->require_own_values("save a checkpoint");
  std::filesystem::path path;
  replica_->run_collective([&] { path = save_checkpoint(*replica_, folder, trainer_state, keep); });
  return path;
}

std::optional<LoadResult> Gossiper::load(const std::filesystem::path& folder,
                                         const std::vector<Parameter>& buffers) {
  replica_->require_own_values("load a checkpoint");
  std::optional<LoadResult> result;
  replica_->run_collective([&] { result = load_checkpoint(*replica_, folder, buffers); });
  return result;
}

void Gossiper::set_step(std::int64_t steps_taken) { replica_->set_step(steps_taken); }
void Gossiper::abandon() { replica_->abandon(); }

void Gossiper::progress() { replica_->transport().progress(); }
bool Gossiper::progresses_in_background() const {
  return replica_->transport().progresses_in_background();
}

ResolvedOptions Gossiper::resolved_options() const { return resolved_options_of(replica_->plan()); }
std::string Gossiper::backend() const { return replica_->backend().description(); }

std::string Gossiper::describe() const {
  const ResolvedOptions resolved = resolved_options();
  const Layout& layout = replica_->backend().layout();
  const ManagedTransport& transport = replica_->transport();
  const int workers = replica_->world().size();
  const std::size_t buckets = replica_->model().buckets.size();
  std::string text = fmt::format(
      "{}\n{} parameters in {} tensors{} on {}; state per worker: {} x the model, {}\n"
      "memory per worker, besides its tensors: {}\nworkers: {} ({}); {}",
      to_string(resolved), layout.elements(), layout.tensors(),
      buckets > 1 && !replica_->plan().outer ? fmt::format(" and {} buckets", buckets) : "",
      backend(), resolved.state_copies, format_bytes(static_cast<double>(resolved.memory.state)),
      to_string(resolved.memory), workers, transport.name(),
      workers == 1                 ? "nothing is transferred"
      : progresses_in_background() ? "transfers progress in the background"
                                   : "transfers progress only in step() and progress(), because "
                                     "MPI was started without MPI_THREAD_MULTIPLE");
  if (replica_->has_shared_window()) text += "\nthe peers read each message in shared memory";
  for (const std::string& warning : resolved.warnings) text += "\nwarning: " + warning;
  return text;
}

}  // namespace gossip
