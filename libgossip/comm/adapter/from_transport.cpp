#include "libgossip/comm/adapter/transport_adapter.hpp"
#include "libgossip/comm/communicator_state.hpp"

#include <gossip/error.hpp>

#include <fmt/format.h>

namespace gossip {
namespace {

/// Collective.
std::vector<std::string> gather_host_names(Communicator world) {
  std::array<char, 256> own{};
  gethostname(own.data(), own.size() - 1);
  std::vector<std::string> names;
  for (const auto& name : world.all_gather(own)) names.emplace_back(name.data());
  return names;
}

}  // namespace

Communicator from_transport(std::shared_ptr<Transport> transport, double timeout_seconds) {
  if (!transport) throw InputError("from_transport was given a null pointer; pass a transport");
  if (transport->rank() < 0 || transport->rank() >= transport->size()) {
    throw InputError(fmt::format("a transport of size {} cannot have rank {}; count ranks from 0",
                                 transport->size(), transport->rank()));
  }
  const std::shared_ptr<TransportAdapter> adapter =
      ForkSafePtr<TransportAdapter>(new TransportAdapter(std::move(transport), default_timeout));
  Communicator without_hosts = make_communicator(adapter);
  without_hosts.set_timeout(timeout_seconds);
  adapter->set_hosts(gather_host_names(without_hosts));
  return make_communicator(adapter);
}

void disconnect(Communicator& world, bool wait) {
  auto* const adapter = dynamic_cast<TransportAdapter*>(world.state().transport.get());
  if (adapter == nullptr) {
    throw InputError(
        fmt::format("only a communicator of from_transport can be disconnected, and "
                    "this one uses {}",
                    world.transport()));
  }
  adapter->close(wait);
}

}  // namespace gossip
