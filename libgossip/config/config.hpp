// How options become a plan. Nothing here communicates.
#pragma once

#include <gossip/communicator.hpp>
#include <gossip/experimental/plan.hpp>

namespace gossip {

class ScheduleCache;

/// Throws an InputError if a number is outside the range that the option table gives it.
void check_ranges(const Options& options);
/// Returns the options on which all ranks must agree, and the library's version.
Communicator::NamedValues shared_values(const Options& options);

/// Makes all the checks that do not depend on the worker; `Method::check` has the others.
Plan make_plan(const Options& options, Role role, int rank, int ranks, ScheduleCache& schedules);
/// Throws an InputError if the parts of a plan make no sense together.
void check_combination(const Plan& plan);

/// Parses `Options::consensus_schedule`.
StepsizeFactor parse_consensus_schedule(std::string_view spec);

/// Parses `Options::outer_optimizer`. Returns nothing for "none".
std::optional<OuterSettings> parse_outer_optimizer(std::string_view spec);
/// Returns the spec with all its parts.
std::string to_string(const OuterSettings& outer);
/// Resolves `rounds=auto` once γ is known, and warns of settings that train badly.
void tune_outer_optimizer(Plan& plan, OuterSettings& outer);

/// Chooses γ, for tensors of up to `largest_tensor` elements, and the outer optimizer's rounds,
/// unless the options give them. It also adds the warnings about the schedule. It looks at all
/// workers, so one rank does this for all.
void tune(Plan& plan, std::size_t largest_tensor);

ResolvedOptions resolved_options_of(const Plan& plan);

/// Returns true if the plan keeps the rule of a SharedWindow, and its messages have a known size.
bool suits_shared_window(const Plan& plan);

}  // namespace gossip
