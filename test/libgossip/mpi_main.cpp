#include "test/support/runs.hpp"

#include <doctest/doctest.h>

void gossip::test::on_each_world(const std::function<void(Communicator)>& body) {
  body(Communicator::world());
}

int main(int argc, char** argv) {
  gossip::Communicator::world().set_timeout(60);
  return doctest::Context(argc, argv).run();
}
