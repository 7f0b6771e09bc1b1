// Least squares on Eigen's matrices. Each worker has too few samples to find the answer alone.
#include <gossip/gossip.hpp>

#include <Eigen/Core>

#include <iostream>

namespace {

gossip::View view_of(Eigen::VectorXf& vector) {
  return {vector.data(), static_cast<std::size_t>(vector.size())};
}

}  // namespace

int main() {
  const gossip::Communicator world = gossip::Communicator::world();
  constexpr int features = 64;
  const int samples = 96 / world.size() + 1;

  const gossip::Random random = gossip::Random(1).fork(world.rank());
  const Eigen::MatrixXf inputs =
      Eigen::MatrixXf::NullaryExpr(samples, features, [&](Eigen::Index row, Eigen::Index column) {
        return static_cast<float>(random.normal(row * features + column));
      });
  const Eigen::VectorXf truth = Eigen::VectorXf::LinSpaced(features, -1, 1);
  const Eigen::VectorXf targets = inputs * truth;

  // The optimizer views these two, so they must never be resized.
  Eigen::VectorXf weights = Eigen::VectorXf::Zero(features);
  Eigen::VectorXf gradient(features);
  gossip::Optimizer optimizer(world, {{"weights", view_of(weights), view_of(gradient)}},
                              {.compressor = "rotated-sign", .lr = 0.01});

  for (int step = 0; step < 4000; ++step) {
    gradient.noalias() = inputs.transpose() * (inputs * weights - targets) / samples;
    optimizer.step();
  }
  optimizer.average_parameters();

  const float error = (weights - truth).norm() / truth.norm();
  if (world.rank() == 0) std::cout << "relative error " << error << '\n';
  return error < 0.01 ? 0 : 1;
}
