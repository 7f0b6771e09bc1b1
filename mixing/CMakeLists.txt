gossip_library(gossip_mixing catalogue.cpp degree_rules.cpp matrix_file.cpp schedule.cpp
               spectral_rules.cpp spectrum.cpp survey.cpp)
target_link_libraries(gossip_mixing PUBLIC gossip_topologies PRIVATE Eigen3::Eigen)
gossip_unity_under_sanitizers(gossip_mixing)
