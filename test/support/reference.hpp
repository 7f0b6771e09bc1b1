#pragma once

#include <nlohmann/json.hpp>

#include <cstdlib>
#include <fstream>
#include <string>

namespace gossip::test {

inline std::string data_path(const std::string& name) {
  const char* const moved = std::getenv("GOSSIP_TEST_DATA");  // as in a bundle
  return std::string(moved != nullptr ? moved : GOSSIP_TEST_DATA) + "/" + name;
}

inline nlohmann::json reference(const std::string& name) {
  return nlohmann::json::parse(std::ifstream(data_path(name)));
}

}  // namespace gossip::test
