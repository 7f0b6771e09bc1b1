// These collectives turn an error or a mismatch on one worker into the same error on all workers.
#include <gossip/communicator.hpp>
#include <gossip/error.hpp>
#include <gossip/util/text.hpp>

#include <fmt/format.h>

#include <array>

namespace gossip {
namespace {

/// How some work has ended on one worker.
struct WorkOutcome {
  bool failed = false;
  bool bad_input = false;
  std::string message{};
};

/// Collective. Throws the error of the lowest rank that has failed, if any has.
void share_error(Communicator& world, WorkOutcome outcome) {
  auto& [failed, bad_input, message] = outcome;
  const int none = world.size();
  std::array<int, 2> lowest{failed ? world.rank() : none, failed ? none : world.rank()};
  world.all_reduce(std::span<int>(lowest), Reduction::min);
  const auto [first_failure, first_success] = lowest;
  if (first_failure == none) return;

  world.broadcast(std::span(&bad_input, 1), first_failure);
  world.broadcast(message, first_failure);
  if (first_success < none) {
    message =
        fmt::format("rank {} on host {}: {}", first_failure, world.host(first_failure), message);
  }
  if (bad_input) throw InputError(message, Error::Scope::all_workers);
  throw Error(message, Error::Scope::all_workers);
}

void require_equal(const Communicator::NamedValues& values,
                   const std::vector<std::string>& expected) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    const auto& [name, value] = values[i];
    const std::string theirs = i < expected.size() ? expected[i] : "";
    if (trim(value) == theirs) continue;
    throw InputError(
        fmt::format("{} is '{}' here but '{}' on rank 0; the workers must agree, so start all "
                    "with the same settings, model and data",
                    name, value, theirs));
  }
  if (values.size() + 1 != expected.size()) {
    throw InputError(
        "this worker has fewer values to compare than rank 0; start all workers with the same "
        "settings, model and data");
  }
}

}  // namespace

void Communicator::propagate_errors(const std::function<void()>& work) {
  WorkOutcome own;
  try {
    work();
  } catch (const PeerError&) {
    throw;
  } catch (const InputError& error) {
    own = {.failed = true, .bad_input = true, .message = error.what()};
  } catch (const std::bad_alloc&) {
    own = {.failed = true,
           .message = "out of memory; use a smaller model, or fewer workers per machine"};
  } catch (const std::exception& error) {
    own = {.failed = true, .message = error.what()};
  }
  retry_on_failure([&] { share_error(*this, own); });
}

void Communicator::require_agreement(const NamedValues& values) {
  retry_on_failure([&] {
    std::string reference;
    for (const auto& [name, value] : values) reference += value + '\0';
    broadcast(reference);
    propagate_errors([&] { require_equal(values, gossip::split(reference, '\0')); });
  });
}

}  // namespace gossip
