#include "libgossip/engine/replica.hpp"

#include "libgossip/config/config.hpp"
#include "libgossip/engine/planner.hpp"
#include "libgossip/exchange/shared_window.hpp"

#include <gossip/capture.hpp>
#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

/// Collective.
Communicator every_nth(const Communicator& world, int first, int stride, int count) {
  std::vector<int> ranks(count);
  for (int i = 0; i < count; ++i) ranks[i] = first + i * stride;
  return subgroup(world, ranks);
}

}  // namespace

std::shared_ptr<Replica> Replica::make(Communicator world, const std::vector<Parameter>& parameters,
                                       const Options& options, Role role) {
  std::shared_ptr<Replica> replica;
  world.retry_on_failure([&] {
    replica.reset();
    replica = std::make_shared<Replica>(world, with_master_sizes(parameters), options, role);
  });
  return replica;
}

Replica::Replica(Communicator world, const std::vector<Parameter>& parameters, Options options,
                 Role role)
    : world_(std::move(world)),
      options_(std::move(options)),
      role_(role),
      master_bytes_(master_bytes(parameters)) {
  if (role == Role::optimizer) lr = options_.lr;
  world_.require_agreement(shared_values(options_));
  if (recovery().failed_ranks().empty()) require_min_workers(options_, world_.size());
  if (continues_on_failure(options_)) enable_recovery();
  require_same_tensors(world_, parameters);
  if (options_.group_size == Options::whole_node) options_.group_size = ranks_per_node(world_);
  BackendRequest request{.device = {},
                         .stream = options_.stream,
                         .threads = options_.threads,
                         .allocator = options_.allocator};
  world_.propagate_errors([&] {
    Layout layout = check_parameters(parameters);
    request.device = parameters.front().value.device;
    request.direct_transfers = request.device.is_cuda() && options_.cuda_aware_mpi &&
                               transport().takes_device_memory(options_.force_cuda_aware_mpi);
    backend_ = make_backend(std::move(layout), request);
  });
  large_chunks_ = request.large_chunks = world_.all_reduce(request.direct_transfers ? 1 : 0) > 0;
  const std::shared_ptr<const Plan> plan = plan_for(options_.peers);
  if (const int peers = resolved_options_of(*plan).peers; peers > 0) plans_[peers] = plan;
  world_.propagate_errors([&] {
    tensors_.emplace(
        *backend_, parameters,
        ParameterOptions{.weight_decay = options_.weight_decay, .momentum = options_.momentum});
    for (std::size_t i = 0; plan->adam && i < parameters.size(); ++i) {
      tensors_->set_adam(i, plan->adam->parameters);
    }
  });
  // This precedes the allocation of the state, so that its copy does not add to the peak memory.
  if (options_.broadcast_parameters && world_.size() > 1) {
    const Buffer start = copy_of_values();
    broadcast(world_, start, 0);
    tensors_->assign(flat(start));
  }
  connect(*plan, request);
  step_ = {.common_lr = options_.lr};
  activate(plan);
  flags_.emplace(duplicate(world_), flag_slack(*plan));

  active_->begin(options_.broadcast_parameters);
  if (!options_.broadcast_parameters) compare_replicas();
  // Anchors that are never mixed must start out equal.
  const bool shares_anchor = plan->outer && plan->method->sends_gradients;
  if (shares_anchor && !options_.broadcast_parameters) adopt_average();

  // The transport cannot finish an asynchronous request at exit unless the peer polls for it.
  if (plan->method->asynchronous && request.device.is_cuda() && transport().is_mpi()) {
    exit_hook_.emplace(CudaExitHook::Stage::optimizers, [this](int status) {
      if (status == 0) shut_down();
    });
  }
}

void Replica::connect(const Plan& first_plan, const BackendRequest& request) {
  const int size = options_.group_size;
  if (size > 1) {
    const Communicator members = every_nth(world_, first_plan.worker * size, 1, size);
    const Channel channel = open_channel(members);
    world_.propagate_errors([&] { group_.emplace(members, channel, *tensors_, request); });
  }
  const Communicator workers =
      size > 1 ? every_nth(world_, world_.rank() % size, size, first_plan.workers)
               : duplicate(world_);
  channels_ = {workers, open_channel(workers), open_channel(workers)};
  channels_->data.set_large_chunks(request.large_chunks);
  world_.propagate_errors([&] {
    Tensors& own = group_ ? group_->slice() : *tensors_;
    // Fragments decide the results, so they are cut from the whole model, whatever the groups.
    const bool cuts_whole_model = first_plan.outer && group_;
    model_.emplace(
        own, request,
        cut_evenly((cuts_whole_model ? *backend_ : own.backend()).layout(), first_plan.buckets),
        cuts_whole_model ? group_->first_tensor() : 0);
    monitor_.emplace(*backend_, first_plan, world_.rank(), step_.number);
  });
  if (!transport().is_mpi() || !suits_shared_window(first_plan)) return;
  const Codec codec(first_plan.compressor, model_->whole.backend().layout());
  channels_->window = SharedWindow::create(workers, codec.capacity(), may_share_memory());
}

bool Replica::may_share_memory() const {
  // A user's allocator has been promised the messages.
  return options_.shared_memory && !options_.allocator && transport().allows_shared_memory() &&
         !backend_->device().is_cuda() && world_.local_size() == world_.size();
}

void Replica::activate(std::shared_ptr<const Plan> next) {
  world_.propagate_errors([&] {
    active_ = std::make_unique<ActivePlan>(std::move(next), *model_,
                                           SharedContext{*channels_, *monitor_, step_},
                                           group_ ? &*group_ : nullptr);
  });
}

int Replica::flag_slack(const Plan& plan) {
  constexpr int max_for_local_steps = 8;  // More would delay a stop for too long.
  const Options& options = plan.options;
  // On a slow link a flag queues behind a delayed hop, which has this many steps to arrive.
  const std::int64_t hops = plan.outer ? hops_per_outer_step(plan, *plan.outer) : 0;
  const auto delay = static_cast<int>(hops > 0 ? ceil_div(plan.outer->delay, hops) : 0);
  return std::max({options.staleness > 0 ? options.staleness + 2 : 1, delay,
                   std::min(options.local_steps, max_for_local_steps)});
}

Replica::~Replica() {
  exit_hook_.reset();
  shut_down();
}

void Replica::shut_down() noexcept {
  // Without a wait, a transfer from a GPU might finish only at exit, after CUDA has freed its
  // memory. And an asynchronous peer gets its answer only if this worker polls for its request.
  const bool must_wait =
      plan().method->asynchronous ? may_have_requests_ : backend_->device().is_cuda();
  if (!must_wait || is_outdated() || std::exchange(abandoned_, true) ||
      std::uncaught_exceptions() > 0)
    return;
  const ShutdownScope shutdown(transport());
  try {
    active_->shut_down();
    if (may_have_requests_) flags_->wait_all();
  } catch (const std::exception&) {
    return;  // The transport has failed, and keeps the buffers that it holds.
  }
}

StepResult Replica::step(const float* skip_flag) {
  begin_step("take a step");
  const double waited_before = seconds_waited();
  flags_->raise(still_working);
  advance(/*idle=*/false, skip_flag);
  if (plan().method->asynchronous) {
    const double now = transport().now();
    step_seconds_ = now - std::exchange(last_step_time_, now).value_or(now);
    transport().pause(0);
  }
  return report(waited_before);
}

StepResult Replica::join() {
  constexpr double shortest_pause = 1e-3;
  constexpr double longest_pause = 1;
  require_own_values("join");
  const double waited_before = seconds_waited();
  double paused = 0;
  while (world_.size() > 1 && !advance(/*idle=*/true)) {
    if (!plan().method->asynchronous) continue;
    // An idle worker keeps its usual step time, or it would flood those that still compute.
    const double start = transport().now();
    transport().pause(std::clamp(step_seconds_, shortest_pause, longest_pause));
    paused += transport().now() - start;
  }
  last_step_time_.reset();
  if (plan().method->asynchronous) wait_all();
  // The next reduction has already begun without `still_working`. It is finished here, or its
  // result would end the next join early.
  unreported_flags_ = collect_flags();
  return report(waited_before - paused);
}

bool Replica::advance(bool idle, const float* skip_flag) {
  const bool asynchronous = plan().method->asynchronous;
  step_.idle = idle;
  std::optional<FlagAllReduce::Flags> result;
  if (continues_on_failure(options_)) {
    result = step_despite_failures(skip_flag);
  } else {
    refuse_outdated_plan();
    transport().begin_step(++step_.number);
    active_->step(lr, skip_flag, {});
    may_have_requests_ = asynchronous;
    result = asynchronous ? flags_->poll() : flags_->step();
  }
  step_.gradients = nullptr;
  unreported_flags_ |=
      static_cast<std::uint32_t>(result.value_or(0)) | std::exchange(collected_flags_, 0);
  return result && (*result & still_working) == 0;
}

StepResult Replica::report(double waited_before) {
  const std::uint64_t bits = bits_sent();
  StepResult result{bits - std::exchange(bits_reported_, bits), seconds_waited() - waited_before,
                    std::exchange(unreported_flags_, 0), step_.number};
  monitor_->report(result);
  report_failures(result);
  return result;
}

std::uint64_t Replica::bits_sent() const {
  return channels_->data.bits_sent() + (group_ ? group_->channel().bits_sent() : 0);
}

double Replica::seconds_waited() const {
  return channels_->data.seconds_waited() + (group_ ? group_->channel().seconds_waited() : 0) +
         flags_->seconds_waited();
}

std::uint32_t Replica::collect_flags() {
  run_collective([this] {
    if (is_outdated()) return collect_interrupted_flags();  // The average is swapped in.
    collected_flags_ |= static_cast<std::uint32_t>(flags_->wait_all());
  });
  return std::exchange(unreported_flags_, 0) | std::exchange(collected_flags_, 0);
}

void Replica::wait_all() {
  active_->for_each_algorithm(&Algorithm::wait_all);
  if (!plan().method->asynchronous) return;
  unreported_flags_ = collect_flags();
  may_have_requests_ = false;
}

std::shared_ptr<const Plan> Replica::plan_for(std::optional<int> peers) {
  if (plans_.contains(peers)) return plans_[peers];
  Options options = options_;
  options.peers = peers;
  const ModelSize model{*backend_, master_bytes_, may_share_memory()};
  if (world_.size() == initial_workers_ || !continues_on_failure(options_))
    return plans_[peers] = agree_on_plan(world_, options, role_, model);
  // Only a failure justifies another graph, so what all workers could not have used is refused.
  if (peers != options_.peers && !options.topology.object())
    world_.propagate_errors(
        [&] { check_options(options, initial_workers_, role_ == Role::mixer); });
  return plans_[peers] = agree_on_plan_or_fall_back(world_, options, role_, model);
}

void Replica::set_peers(int peers) {
  require_own_values("change the peers");
  run_collective([&] {
    const std::shared_ptr<const Plan> next = plan_for(peers);
    const ResolvedOptions wanted = resolved_options_of(*next);
    const ResolvedOptions current = resolved_options_of(plan());
    if (wanted.peers == current.peers && wanted.topology == current.topology) return;
    replace_plan("a change of peers has failed", [&] { active_ = active_->switch_to(next); });
    requested_peers = peers;
  });
}

void Replica::replace_plan(const char* error, const std::function<void()>& work) {
  failure_ = error;
  try {
    work();
  } catch (const WorkerFailure&) {
    failure_.clear();  // The recovery replaces the plan again.
    generation_ = dismantled;
    throw;
  }
  failure_.clear();
}

void Replica::set_step(std::int64_t steps_taken) {
  require_non_negative("the number of steps", static_cast<double>(steps_taken));
  step_.number = steps_taken;
}

void Replica::persist(Archive& archive) {
  model_->state.persist(archive);
  archive.number(State::key("step"), step_.number);
  archive.number(State::key("rate"), step_.common_lr);
  active_->persist(archive);
  std::uint64_t unreported_bits = bits_sent() - bits_reported_;
  archive.number("unreported_bits", unreported_bits);
  bits_reported_ = bits_sent() - unreported_bits;
  flags_->persist(archive, still_working);
}

void Replica::reload(std::shared_ptr<const Plan> next, const std::function<void()>& load) {
  wait_all();
  FlagAllReduce flags(duplicate(world_), flag_slack(*plan_for(options_.peers)));
  // Moving a State keeps its memory in place, so the old plan's references stay valid.
  auto old = std::tuple(std::exchange(*flags_, std::move(flags)),
                        std::exchange(model_->state, State(model_->whole.backend())),
                        std::move(active_), step_, std::exchange(bits_reported_, bits_sent()));
  step_ = {.common_lr = options_.lr};
  try {
    activate(std::move(next));
    load();
  } catch (...) {
    std::tie(*flags_, model_->state, active_, step_, bits_reported_) = std::move(old);
    throw;
  }
  backend_->wait();  // Queued kernels may still use the old state.
  auto& old_flags = std::get<FlagAllReduce>(old);
  try {
    collected_flags_ |= static_cast<std::uint32_t>(old_flags.wait_all());
  } catch (const WorkerFailure&) {
    *flags_ = std::move(old_flags);  // The recovery collects what has been raised.
    throw;
  }
  monitor_->clear();
  flags_->resume();
}

void Replica::migrate_from_format_1() {
  active_->for_each_algorithm(&Algorithm::migrate_from_format_1);
  if (!group_ || role_ == Role::mixer) return;
  // The slices may have changed. The saved run did not send this, so its bits are not reported.
  bits_reported_ -= bits_sent();
  group_->gather();
  bits_reported_ += bits_sent();
}

void Replica::begin_call(const char* action) {
  refuse_graph_capture(backend_->device(), options_.stream, action);
  update_step_counts();
}

void Replica::require_own_values(const char* action) {
  begin_step(action);
  tensors().widen();
}

void Replica::begin_step(const char* action) {
  if (!failure_.empty()) {
    throw Error(fmt::format("cannot {}, because {}; make a new optimizer, and load a checkpoint",
                            action, failure_));
  }
  if (own_values_) {
    throw InputError(fmt::format(
        "cannot {} while the tensors hold the average model; end the averaged() scope first",
        action));
  }
  begin_call(action);
}

}  // namespace gossip
