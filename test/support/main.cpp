#include "test/support/runs.hpp"
#include "test/support/suite.hpp"

#include <gossip/simulate.hpp>

void gossip::test::on_each_world(const std::function<void(Communicator)>& body) {
  for (const int workers : {1, 2, 3, 5, 8}) simulate(workers, body);
}

int main(int argc, char** argv) { return gossip::test::run_suite(argc, argv); }
