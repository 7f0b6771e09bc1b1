#pragma once

#include "test/support/runs.hpp"

#include <Eigen/Core>

// The parts of `run_dense`.
namespace gossip::test::dense {

using Matrix = Eigen::MatrixXd;  // a row for each worker
using Column = Eigen::VectorXd;

Matrix to_matrix(const auto& rows) {
  Matrix matrix(rows.size(), rows[0].size());
  for (Eigen::Index i = 0; i < matrix.rows(); ++i) {
    for (Eigen::Index j = 0; j < matrix.cols(); ++j) matrix(i, j) = rows[i][j];
  }
  return matrix;
}

/// What all rules work on.
struct Run {
  const Problem& problem;
  const Options& options;
  Matrix x = to_matrix(problem.start);
  Column y = Column::Ones(x.rows());
  Matrix m = 0 * x;
  std::vector<Matrix> w{};  // of each phase
  std::int64_t round = 0;

  [[nodiscard]] Matrix z() const { return x.array().colwise() / y.array(); }
  [[nodiscard]] Matrix mean_of(const Matrix& v) const {
    return v.colwise().mean().replicate(x.rows(), 1);
  }
  [[nodiscard]] Matrix compress(const Matrix& v) const;
};

/// The round of a baseline, given u, the local move since the last one. x does not hold u yet.
using Rule = std::function<void(const Matrix& u)>;

/// Empty for the push-sum algorithms. A rule is made anew when all workers are set to one model,
/// but for the state that `kept` holds.
Rule make_baseline(Run& run, std::map<std::string, Matrix>& kept);

}  // namespace gossip::test::dense
