# What `cmake --install` gives: headers, both libraries, a pkg-config file and a CMake package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/ebb)
install(DIRECTORY include/ TYPE INCLUDE)
install(TARGETS ebb ebb_static ebb_shared EXPORT ebb INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT ebb NAMESPACE ebb:: FILE ebb-config.cmake DESTINATION ${package_dir})
write_basic_package_version_file(ebb-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${ebb_BINARY_DIR}/ebb-config-version.cmake DESTINATION ${package_dir})

# Paths are relative to the file itself, so that `cmake --install --prefix` works.
file(RELATIVE_PATH headers_from_libdir
  ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ebb.pc.in ebb.pc @ONLY)
install(FILES ${ebb_BINARY_DIR}/ebb.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
