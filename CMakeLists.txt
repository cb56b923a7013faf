cmake_minimum_required(VERSION 3.18)
file(STRINGS include/wattspan.h version_line REGEX "define WATTSPAN_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version_line}")
project(wattspan VERSION ${version} LANGUAGES C)

option(WATTSPAN_TESTS "Build the C tests (needs cmocka)" OFF)
option(WATTSPAN_FUZZ "Build the fuzzers (needs clang)" OFF)
option(WATTSPAN_BENCH "Build the benchmarks' programs" OFF)
option(WATTSPAN_WERROR "Make warnings errors" OFF)
option(WATTSPAN_ZLIB "Read .gz logs, if zlib is found" ON)
set(WATTSPAN_SANITIZE "" CACHE STRING "For -fsanitize=, such as address,undefined or thread")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE= _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wformat=2 -Wundef
                    -Wno-format-nonliteral -Wno-overlength-strings -Wno-missing-field-initializers
                    -Wstrict-prototypes -Wmissing-prototypes
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>
                    $<$<BOOL:${WATTSPAN_WERROR}>:-Werror>)
add_link_options(LINKER:--as-needed)
if(WATTSPAN_SANITIZE)
  add_compile_options(-fsanitize=${WATTSPAN_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${WATTSPAN_SANITIZE})
endif()
if(WATTSPAN_TESTS OR WATTSPAN_FUZZ)
  add_compile_options(-UNDEBUG)
endif()
if(WATTSPAN_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

find_package(Threads REQUIRED)
set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})
if(WATTSPAN_ZLIB)
  find_package(ZLIB)
endif()
if(ZLIB_FOUND)
  list(APPEND system_libraries ZLIB::ZLIB)
  add_compile_definitions(WS_HAVE_ZLIB)
endif()

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS src/*.c)
list(FILTER core_sources EXCLUDE REGEX "/src/cli/[^/]*$")
file(GLOB_RECURSE hashed_sources CONFIGURE_DEPENDS src/*.c src/*.h)
add_custom_command(
  OUTPUT generated/source_id.c
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DOUTPUT=generated/source_id.c
          -DTOOLS=${CMAKE_C_COMPILER_ID}-${CMAKE_C_COMPILER_VERSION}-${CMAKE_SYSTEM_PROCESSOR}
          -P ${PROJECT_SOURCE_DIR}/cmake/source_id.cmake
  DEPENDS ${hashed_sources} cmake/source_id.cmake)
add_library(objects OBJECT ${core_sources} generated/source_id.c)
target_include_directories(objects PUBLIC include src)
target_link_libraries(objects PUBLIC ${system_libraries})

# For our own programs and modules, which take from the archive only the parts that they use.
add_library(core STATIC $<TARGET_OBJECTS:objects>)
target_include_directories(core PUBLIC include src)
target_link_libraries(core PUBLIC ${system_libraries})

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.c)
set(commands "")
foreach(source ${cli_sources})
  if(source MATCHES "/command_([a-z]+)\\.c$")
    string(APPEND commands "COMMAND(${CMAKE_MATCH_1})\n")
  endif()
endforeach()
file(GENERATE OUTPUT generated/commands.inc CONTENT "${commands}")
add_executable(command ${cli_sources})
set_target_properties(command PROPERTIES OUTPUT_NAME wattspan)
target_include_directories(command PRIVATE ${PROJECT_BINARY_DIR}/generated)
target_link_libraries(command PRIVATE core)

if(SKBUILD OR WATTSPAN_PYTHON)
  include(cmake/python.cmake)
endif()
if(NOT SKBUILD)
  include(cmake/install.cmake)
endif()
include(cmake/development.cmake)
