#include "test/support/runs.hpp"

#include <gossip/simulate.hpp>

#include <doctest/doctest.h>

void gossip::test::on_each_world(const std::function<void(Communicator)>& body) {
  for (const int workers : {1, 2, 3, 5, 8}) simulate(workers, body);
}

int main(int argc, char** argv) { return doctest::Context(argc, argv).run(); }
