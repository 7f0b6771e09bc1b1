#include "test/support/runs.hpp"
#include "test/support/suite.hpp"

void gossip::test::on_each_world(const std::function<void(Communicator)>& body) {
  body(Communicator::world());
}

int main(int argc, char** argv) {
  gossip::Communicator::world().set_timeout(60);
  return gossip::test::run_suite(argc, argv);
}
