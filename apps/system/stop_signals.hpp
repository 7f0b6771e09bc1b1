#pragma once

#include <initializer_list>

namespace gossip::app {

/// From now on these signals are counted, and do not end the process. A second Ctrl-C does.
void listen_for(std::initializer_list<int> signals);

/// Cheap enough for every step.
int stop_signals_received();

bool has_received_sigterm();

}  // namespace gossip::app
