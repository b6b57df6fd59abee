cmake_minimum_required(VERSION 3.22)
project(tracemill VERSION 0.1.0 LANGUAGES C CXX)

option(TRACEMILL_WERROR "Treat warnings as errors" OFF)
option(TRACEMILL_PYTHON "Build the Python extension" OFF)
option(TRACEMILL_SHARED_LIBRARIES "Link the command to shared libraries, as distributions want" OFF)
option(TRACEMILL_TESTS "Build the C tests" OFF)
option(TRACEMILL_STATIC "Build the command with no dependencies too, and install that one" OFF)
set(TRACEMILL_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)
add_compile_options(-Wall -Wextra -Wshadow -Wvla
                    "$<$<COMPILE_LANGUAGE:C>:-Wstrict-prototypes;-Wmissing-prototypes>")
# Without this, a prefetch for writing is one for reading. Any x86-64 that lacks it ignores it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_compile_options(-mprfchw)
endif()
if(TRACEMILL_WERROR)
  add_compile_options(-Werror)
endif()
if(TRACEMILL_SANITIZE)
  add_compile_options(-fsanitize=${TRACEMILL_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TRACEMILL_SANITIZE})
  # Clang also objects to NULL + 0, which is how an empty array ends.
  add_compile_options($<$<C_COMPILER_ID:Clang>:-fno-sanitize=pointer-overflow>
                      $<$<C_COMPILER_ID:Clang>:-Wno-missing-field-initializers>)
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(DEPS REQUIRED IMPORTED_TARGET libzstd zlib liblz4 snappy libtracefs libbpf libelf
                  libseccomp)

# The library's objects go into the shared library, the command and the extension alike, so that
# each of the last two is one file. One function is C++, which also brings in its demangler.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c src/*.cc)
add_library(tracemill_objects OBJECT ${library_sources})
target_include_directories(tracemill_objects PUBLIC include PRIVATE src)
target_compile_definitions(tracemill_objects PRIVATE TM_VERSION="${PROJECT_VERSION}")
target_link_libraries(tracemill_objects PUBLIC PkgConfig::DEPS Threads::Threads)

file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.c)
add_library(cli_objects OBJECT ${cli_sources})
target_include_directories(cli_objects PRIVATE cli include)

add_executable(tracemill_cli)
set_target_properties(tracemill_cli PROPERTIES OUTPUT_NAME tracemill RUNTIME_OUTPUT_DIRECTORY bin)
# Loading the shared libraries takes longer than reading a small trace. So the command holds all
# but libc itself, where their archives are installed.
include(CheckCSourceCompiles)
set(archives -Wl,--gc-sections,-Bstatic ${DEPS_STATIC_LDFLAGS} -lstdc++ -Wl,-Bdynamic
             -static-libgcc -Wl,--as-needed)
set(CMAKE_REQUIRED_LIBRARIES ${archives})
check_c_source_compiles("int main(void) { return 0; }" HAVE_ARCHIVES)
unset(CMAKE_REQUIRED_LIBRARIES)
if(HAVE_ARCHIVES AND NOT TRACEMILL_SHARED_LIBRARIES AND NOT TRACEMILL_SANITIZE)
  target_sources(tracemill_cli PRIVATE $<TARGET_OBJECTS:tracemill_objects>)
  target_link_libraries(tracemill_cli PRIVATE cli_objects ${archives} Threads::Threads)
else()
  target_link_libraries(tracemill_cli PRIVATE cli_objects tracemill_objects)
endif()

add_executable(tracemill_static EXCLUDE_FROM_ALL $<TARGET_OBJECTS:cli_objects>
               $<TARGET_OBJECTS:tracemill_objects>)
set_target_properties(tracemill_static PROPERTIES OUTPUT_NAME tracemill
                      RUNTIME_OUTPUT_DIRECTORY static)
target_link_libraries(tracemill_static PRIVATE -static-pie -Wl,--gc-sections ${DEPS_STATIC_LDFLAGS}
                      Threads::Threads)

set(installed_command tracemill_cli)
if(TRACEMILL_STATIC)
  set(installed_command tracemill_static)
  set_target_properties(tracemill_static PROPERTIES EXCLUDE_FROM_ALL OFF)
endif()

if(SKBUILD)
  install(TARGETS ${installed_command} DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  add_library(tracemill SHARED)
  set_target_properties(tracemill PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)
  target_include_directories(tracemill INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(tracemill PRIVATE tracemill_objects)
  target_link_options(tracemill PRIVATE
                      LINKER:--version-script=${PROJECT_SOURCE_DIR}/packaging/libtracemill.map)
  include(packaging/install.cmake)
endif()

if(TRACEMILL_PYTHON OR SKBUILD)
  add_subdirectory(python)
endif()
if(TRACEMILL_TESTS)
  add_subdirectory(tests/c)
  add_subdirectory(tests/fuzz)
endif()
