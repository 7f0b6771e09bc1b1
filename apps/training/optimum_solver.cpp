#include "training/optimum_solver.hpp"

#include "system/job.hpp"
#include "system/stop_signals.hpp"

#include <gossip/util/lbfgs_history.hpp>

#include <fmt/format.h>
#include <Eigen/Core>

namespace gossip::app {
namespace {

/// Minimises a λ-strongly convex f by L-BFGS, from x = 0. Strong convexity bounds the error at any
/// point:  f(x) - f* ≤ ‖∇f(x)‖² / 2λ.
class LbfgsSolver {
 public:
  explicit LbfgsSolver(const Objective& objective)
      : objective_(objective),
        point_(point_at(Vector::Zero(static_cast<Eigen::Index>(objective.dimension())))) {}

  [[nodiscard]] int iterations() const { return iterations_; }
  [[nodiscard]] double value() const { return point_.value; }
  [[nodiscard]] double error_bound() const {
    return point_.gradient.squaredNorm() / (2 * objective_.l2());
  }

  /// Takes a step. Returns false instead if the solver has converged, or can get no further.
  bool iterate() {
    constexpr int max_iterations = 10'000;
    constexpr int max_backtracks = 30;
    if (error_bound() <= optimum_tolerance || iterations_ == max_iterations) return false;
    Vector step = history_.next_step(point_.gradient, 1 / point_.gradient.norm());
    for (int backtracks = 0; backtracks < max_backtracks; ++backtracks, step /= 4) {
      Point next = point_at(point_.x + step);
      // Near the optimum, rounding hides the decrease from Armijo's test. But a convex function
      // that still falls at the end of a step has fallen all along it.
      const bool has_decreased = next.value <= point_.value + 1e-4 * point_.gradient.dot(step) ||
                                 next.gradient.dot(step) <= 0;
      if (!has_decreased) continue;
      const Vector change = next.gradient - point_.gradient;
      if (!(step.dot(change) > 0)) return false;  // Only rounding can make the curvature vanish.
      history_.add(step, change);
      point_ = std::move(next);
      ++iterations_;
      return true;
    }
    return false;
  }

 private:
  using Vector = Eigen::VectorXd;

  struct Point {
    Vector x;
    Vector gradient;
    double value = 0;
  };

  [[nodiscard]] Point point_at(const Vector& x) const {
    Point point{x, Vector(x.size())};
    const std::size_t size = objective_.dimension();
    point.value = objective_.evaluate({x.data(), size}, {point.gradient.data(), size});
    return point;
  }

  const Objective& objective_;
  Point point_;
  LbfgsHistory<Vector> history_;
  int iterations_ = 0;
};

/// What rank 0 tells the workers that wait for it.
struct SolverReport {
  enum class Status { running, finished, signalled } status = Status::running;
  double value = 0;
  double error_bound = 0;
};

}  // namespace

Optimum solve_for_optimum(Communicator& world, const Objective& objective,
                          const std::function<void(const std::string&)>& print) {
  using enum SolverReport::Status;
  constexpr int print_every = 100;
  std::optional<LbfgsSolver> solver;
  const auto iterate = [&]() -> SolverReport {
    if (!solver) solver.emplace(objective);
    if (stop_signals_received() > 0) return {signalled};
    const bool has_moved = solver->iterate();
    if (!has_moved || solver->iterations() % print_every == 0) {
      print(fmt::format("L-BFGS iteration {}: f* is {} to within {:.1e}", solver->iterations(),
                        solver->value(), solver->error_bound()));
    }
    return {has_moved ? running : finished, solver->value(), solver->error_bound()};
  };

  // Ranks that heard nothing would time out, so they hear of every iteration. Simulated workers
  // have no timeout, and there may be thousands of them.
  const bool reports_each_iteration = world.transport() != "simulated";
  SolverReport report;
  while (report.status == running) {
    world.propagate_errors([&] {
      if (world.rank() != 0) return;
      do report = iterate();
      while (report.status == running && !reports_each_iteration);
    });
    world.broadcast(std::span(&report, 1));
  }
  if (report.status == finished) return {report.value, report.error_bound};
  throw Exit(exit_stopped,
             "stopped on a signal while solving for the optimum; pass --resume to continue");
}

}  // namespace gossip::app
