#include "test/support/runs.hpp"

#include "test/support/checks.hpp"

#include <fmt/format.h>

#include <cstring>
#include <numeric>

namespace gossip::test {
namespace {

struct Entry {
  std::uint32_t index;
  float value;
};

}  // namespace

Problem Problem::random(std::vector<std::size_t> tensor_sizes, int workers, bool distinct_starts) {
  const std::size_t size =
      std::accumulate(tensor_sizes.begin(), tensor_sizes.end(), std::size_t{0});
  Problem problem{std::move(tensor_sizes), {}, {}, {}};
  for (int worker = 0; worker < workers; ++worker) {
    problem.start.push_back(gaussian(size, distinct_starts ? 1000 + worker : 1000));
    problem.a.push_back(gaussian(size, 2000 + worker));
    for (float& a : problem.a.back()) a = 1 + std::tanh(a) / 2;
    problem.b.push_back(gaussian(size, 3000 + worker));
  }
  return problem;
}

QuadraticModel::QuadraticModel(const Problem& problem, int worker, Device device)
    : problem_(problem),
      worker_(worker),
      z_(problem.start[worker]),
      gradient_(z_.size()),
      device_z_(copy_to(device, z_)),
      device_gradient_(copy_to(device, gradient_)) {
  std::size_t offset = 0;
  for (const std::size_t size : problem.tensor_sizes) {
    parameters_.push_back({fmt::format("t{}", parameters_.size()),
                           {device_z_.as<float>().data() + offset, size, device},
                           {device_gradient_.as<float>().data() + offset, size, device}});
    offset += size;
  }
}

const Floats& QuadraticModel::z() {
  copy_bytes(z_.data(), device_z_.data(), device_z_.size(), device_z_.device());
  return z_;
}

StepResult QuadraticModel::step(Optimizer& optimizer) {
  const Floats& at = z();
  for (std::size_t i = 0; i < at.size(); ++i) {
    gradient_[i] = problem_.a[worker_][i] * (at[i] - problem_.b[worker_][i]);
  }
  return step_along(optimizer, gradient_);
}

void QuadraticModel::set_z(const Floats& z) {
  copy_bytes(device_z_.data(), z.data(), device_z_.size(), device_z_.device());
}

StepResult QuadraticModel::step_along(Optimizer& optimizer, const Floats& gradient) {
  copy_bytes(device_gradient_.data(), gradient.data(), device_gradient_.size(), device_z_.device());
  return optimizer.step();
}

std::vector<Parameter> in_two_tensors(std::span<float> z, std::span<const float> gradient) {
  const std::size_t half = z.size() / 2;
  if (gradient.empty()) return {{"a", z.first(half)}, {"b", z.subspan(half)}};
  return {{"a", z.first(half), gradient.first(half)},
          {"b", z.subspan(half), gradient.subspan(half)}};
}

std::vector<Floats> run_worker(const Communicator& world, const Problem& problem,
                               const Options& options, int steps, const PeerChanges& changes) {
  QuadraticModel model(problem, world.rank());
  Optimizer optimizer(world, model.parameters(), options);
  std::vector<Floats> path{model.z()};
  for (int step = 0; step < steps; ++step) {
    if (changes.contains(step)) optimizer.set_peers(changes.at(step));
    model.step(optimizer);
    path.push_back(model.z());
  }
  return path;
}

Trajectory run_simulated(const Problem& problem, const Options& options, int steps,
                         const PeerChanges& changes) {
  Trajectory trajectory(steps + 1, std::vector<Floats>(problem.workers()));
  simulate(problem.workers(), [&](const Communicator& world) {
    const std::vector<Floats> path = run_worker(world, problem, options, steps, changes);
    for (int step = 0; step <= steps; ++step) trajectory[step][world.rank()] = path[step];
  });
  return trajectory;
}

double largest_gap(const Trajectory& a, const Trajectory& b) {
  double largest = a.size() == b.size() ? 0 : INFINITY;
  for (std::size_t step = 0; step < a.size(); ++step) {
    for (std::size_t worker = 0; worker < a[step].size(); ++worker) {
      largest = std::max(largest, largest_difference(a[step][worker], b.at(step).at(worker)));
    }
  }
  return largest;
}

std::shared_ptr<ArcTopology> ArcTopology::irregular() {
  return std::make_shared<ArcTopology>(
      5, Arcs{{0, 1}, {1, 2}, {2, 3}, {3, 4}, {4, 0}, {0, 2}, {0, 3}, {3, 1}});
}

void ArcTopology::out_edges(int worker, std::int64_t /*round*/, std::vector<Edge>& edges) const {
  for (const auto& [from, to] : arcs_) {
    if (from == worker) edges.push_back({to});
  }
}

void ArcTopology::in_edges(int worker, std::int64_t /*round*/, std::vector<Edge>& edges) const {
  for (const auto& [from, to] : arcs_) {
    if (to == worker) edges.push_back({from});
  }
}

std::size_t AboveMean::encode(std::span<const float> values, std::span<std::byte> message,
                              const MessageOrigin& /*origin*/) const {
  double sum = 0;
  for (const float value : values) sum += std::abs(value);
  std::size_t size = 0;
  for (std::uint32_t i = 0; i < values.size(); ++i) {
    if (values[i] == 0 || std::abs(values[i]) * static_cast<double>(values.size()) < sum) continue;
    const Entry entry{i, values[i]};
    std::memcpy(&message[size], &entry, sizeof entry);
    size += sizeof entry;
  }
  return size;
}

void AboveMean::decode_add(std::span<const std::byte> message, float scale, std::span<float> target,
                           const MessageOrigin& /*origin*/) const {
  for (std::size_t offset = 0; offset < message.size(); offset += sizeof(Entry)) {
    Entry entry{};
    std::memcpy(&entry, &message[offset], sizeof entry);
    target[entry.index] += scale * entry.value;
  }
}

}  // namespace gossip::test
