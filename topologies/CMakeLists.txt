gossip_library(gossip_topologies base.cpp catalogue.cpp classics.cpp complete.cpp edge_columns.cpp edge_list.cpp
               hypercube.cpp lattices.cpp listed_topology.cpp peer_schedule.cpp random_graphs.cpp
               rotating.cpp topology.cpp)
target_link_libraries(gossip_topologies PUBLIC gossip_core)
gossip_unity_under_sanitizers(gossip_topologies)
