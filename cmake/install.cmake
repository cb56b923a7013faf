# The libraries, header, command and package files, for users of C.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

add_library(wattspan SHARED $<TARGET_OBJECTS:objects>)
set_target_properties(wattspan PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
# Background threads and thread-exit hooks may outlive a dlclose.
target_link_options(wattspan PRIVATE LINKER:-z,nodelete)

# One object with its inner names made local, so that the archive too exports only wattspan_*.
add_custom_command(
  OUTPUT wattspan.o
  COMMAND ${CMAKE_LINKER} -r -o wattspan.o $<TARGET_OBJECTS:objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden wattspan.o
  DEPENDS objects $<TARGET_OBJECTS:objects>
  COMMAND_EXPAND_LISTS)
add_library(wattspan_static STATIC ${PROJECT_BINARY_DIR}/wattspan.o)
set_target_properties(wattspan_static PROPERTIES OUTPUT_NAME wattspan EXPORT_NAME static
                                                 LINKER_LANGUAGE C)

foreach(library wattspan wattspan_static)
  target_link_libraries(${library} PRIVATE ${system_libraries})
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
add_library(wattspan::wattspan ALIAS wattspan)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/wattspan)
file(RELATIVE_PATH pkgconfig_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(private_flags "-pthread -lm -ldl")
if(ZLIB_FOUND)
  string(APPEND private_flags " -lz")
endif()
configure_file(cmake/wattspan.pc.in wattspan.pc @ONLY)
configure_file(cmake/wattspan-config.cmake.in wattspan-config.cmake @ONLY)
write_basic_package_version_file(wattspan-config-version.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS command)
install(TARGETS wattspan wattspan_static EXPORT wattspan-targets)
install(FILES include/wattspan.h TYPE INCLUDE)
install(EXPORT wattspan-targets NAMESPACE wattspan:: DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/wattspan-config.cmake
              ${PROJECT_BINARY_DIR}/wattspan-config-version.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/wattspan.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
