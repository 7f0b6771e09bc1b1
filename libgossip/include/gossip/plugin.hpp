#pragma once

#include <gossip/compressor.hpp>
#include <gossip/error.hpp>
#include <gossip/mixing.hpp>
#include <gossip/topology.hpp>

#include <string>

namespace gossip {

/// It changes whenever a plugin has to be compiled anew.
constexpr int plugin_interface = 1;

/// Loads a shared library and calls its `gossip_plugin`, once however often it is asked for. The
/// plugin takes libgossip's symbols from this program, which must export them.
void load_plugin(const std::string& path);

}  // namespace gossip

extern "C" {

/// What a plugin defines. It calls `register_topology`, `register_mixing` or `register_compressor`.
[[gnu::visibility("default")]] void gossip_plugin();

/// Tells the loader which headers a plugin was compiled with.
[[gnu::visibility("default"), gnu::used]] inline int gossip_plugin_interface() {
  return gossip::plugin_interface;
}
}
