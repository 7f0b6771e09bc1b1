# A package that may be moved: every path in it is relative to the file that holds it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

get_property(header_folders GLOBAL PROPERTY gossip_header_folders)
list(TRANSFORM header_folders APPEND /gossip)
install(DIRECTORY ${header_folders} TYPE INCLUDE)
install(TARGETS gossip gossip_headers EXPORT gossip INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
set_target_properties(gossip PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
get_target_property(library_type gossip TYPE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/gossip)
install(EXPORT gossip NAMESPACE gossip:: FILE gossip-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/gossip-config.cmake.in gossip-config.cmake @ONLY)
write_basic_package_version_file(gossip-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/gossip-config.cmake ${PROJECT_BINARY_DIR}/gossip-config-version.cmake
        DESTINATION ${package_folder})

set(needed "")
if(library_type STREQUAL STATIC_LIBRARY)
  set(needed $<TARGET_LINKER_FILE:fmt::fmt> $<TARGET_LINKER_FILE:hwy::hwy> $<TARGET_LINKER_FILE:ZLIB::ZLIB>
      ${MPI_CXX_LINK_FLAGS} ${MPI_CXX_LIBRARIES})
  if(GOSSIP_HAS_CUDA)
    list(APPEND needed $<TARGET_LINKER_FILE:CUDA::cudart_static> -lrt)
  endif()
  list(APPEND needed -ldl -pthread)
endif()
list(JOIN needed " " needed)
file(RELATIVE_PATH headers_from_pc ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
file(GENERATE OUTPUT gossip$<CONFIG>.pc CONTENT "\
libdir=\${pcfiledir}/..
includedir=\${pcfiledir}/${headers_from_pc}

Name: libgossip
Description: Decentralized training by compressed, overlapped gossip; compile with -std=c++20
Version: ${PROJECT_VERSION}
Cflags: -I\${includedir}
Libs: -L\${libdir} -lgossip ${needed}
")
install(FILES ${PROJECT_BINARY_DIR}/gossip$<CONFIG>.pc RENAME gossip.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(GOSSIP_BUILD_APPS)
  file(RELATIVE_PATH libraries_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(gossip_program gossip-bench PROPERTIES
    INSTALL_RPATH $ORIGIN/${libraries_from_bin} INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS gossip_program gossip-bench)
  if(TARGET gossip_torch)
    install(TARGETS gossip_torch DESTINATION ${CMAKE_INSTALL_BINDIR})
    install(DIRECTORY ${GOSSIP_TORCH_RUNTIME} DESTINATION ${CMAKE_INSTALL_LIBDIR}/gossip)
    set_target_properties(gossip_torch PROPERTIES INSTALL_RPATH ${torch_root}/lib)
    set_property(TARGET gossip_program APPEND PROPERTY INSTALL_RPATH $ORIGIN/${libraries_from_bin}/gossip/torch-runtime)
  endif()
endif()
