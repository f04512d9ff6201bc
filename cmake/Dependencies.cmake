# The engine's libraries are used header-only, but for PCRE2, whose objects become the engine's own. So nothing is needed
# at run time.
include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Defines the target deps::<name> for the headers in `folder`: the system's, or else those of a pinned archive.
# A FLAT archive has the headers at its top.
function(redpoll_headers name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FLAT" "FOLDER;HEADER;URL;SHA256;SUBDIR" "")
  find_path(REDPOLL_${name}_INCLUDE ${arg_FOLDER}/${arg_HEADER} PATHS /usr/include NO_CMAKE_FIND_ROOT_PATH)
  set(headers ${REDPOLL_${name}_INCLUDE}/${arg_FOLDER})
  if(NOT REDPOLL_${name}_INCLUDE)
    FetchContent_Declare(${name} URL ${arg_URL} URL_HASH SHA256=${arg_SHA256} SOURCE_SUBDIR headers-only)
    FetchContent_MakeAvailable(${name})
    set(headers ${${name}_SOURCE_DIR})
    if(NOT arg_FLAT)
      string(APPEND headers /${arg_SUBDIR}/${arg_FOLDER})
    endif()
  endif()
  # A link to the one folder, because a cross compiler must not see the rest of the host's headers.
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/deps/${name})
  file(CREATE_LINK ${headers} ${PROJECT_BINARY_DIR}/deps/${name}/${arg_FOLDER} SYMBOLIC)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(deps::${name} INTERFACE ${PROJECT_BINARY_DIR}/deps/${name})
endfunction()

find_package(Threads REQUIRED)

redpoll_headers(highway FOLDER hwy HEADER aligned_allocator.h SUBDIR .
  URL https://github.com/google/highway/archive/refs/tags/1.2.0.tar.gz
  SHA256 7e0be78b8318e8bdbf6fa545d2ecb4c90f947df03f7aadc42c1967f019e63343)
redpoll_headers(fmt FOLDER fmt HEADER core.h SUBDIR include
  URL https://github.com/fmtlib/fmt/archive/refs/tags/9.1.0.tar.gz
  SHA256 5dea48d1fcddc3ec571ce2058e13910a0d4a6bab4cc09a809d8b1dd1c88ae6f2)
redpoll_headers(protozero FOLDER protozero HEADER pbf_reader.hpp SUBDIR include
  URL https://github.com/mapbox/protozero/archive/refs/tags/v1.7.1.tar.gz
  SHA256 27e0017d5b3ba06d646a3ec6391d5ccc8500db821be480aefd2e4ddc3de5ff99)
set(flatbuffers_archive URL https://github.com/google/flatbuffers/archive/refs/tags/v23.5.26.tar.gz)
set(flatbuffers_hash 1cce06b17cddd896b6d73cc047e36a254fb8df4d7ea18a46acf16c4c0cd3f3f3)
redpoll_headers(flatbuffers FOLDER flatbuffers HEADER flatbuffers.h SUBDIR include
  ${flatbuffers_archive} SHA256 ${flatbuffers_hash})
if(REDPOLL_flatbuffers_INCLUDE)
  find_program(REDPOLL_FLATC flatc REQUIRED NO_CMAKE_FIND_ROOT_PATH)
else()
  # The schema compiler must be of the headers' own version.
  set(FLATBUFFERS_BUILD_TESTS OFF)
  set(FLATBUFFERS_INSTALL OFF)
  FetchContent_Declare(flatc ${flatbuffers_archive} URL_HASH SHA256=${flatbuffers_hash})
  FetchContent_MakeAvailable(flatc)
  set(REDPOLL_FLATC flatc)
endif()
if(REDPOLL_REGEX)
  if(NOT CMAKE_CROSSCOMPILING)
    find_library(REDPOLL_PCRE2 libpcre2-8.a)
    find_path(REDPOLL_PCRE2_INCLUDE pcre2.h)
  endif()
  if(NOT REDPOLL_PCRE2 OR NOT REDPOLL_PCRE2_INCLUDE)
    foreach(part TESTS PCRE2GREP)
      set(PCRE2_BUILD_${part} OFF CACHE BOOL "")
    endforeach()
    set(PCRE2_STATIC_PIC ON CACHE BOOL "")
    FetchContent_Declare(pcre2 URL https://github.com/PCRE2Project/pcre2/releases/download/pcre2-10.44/pcre2-10.44.tar.gz
      URL_HASH SHA256=86b9cb0aa3bcb7994faa88018292bc704cdbb708e785f7c74352ff6ea7d3175b SOURCE_SUBDIR sources-only)
    FetchContent_MakeAvailable(pcre2)
    add_subdirectory(${pcre2_SOURCE_DIR} ${pcre2_BINARY_DIR} EXCLUDE_FROM_ALL)
    target_compile_options(pcre2-8-static PRIVATE -w -Os -fvisibility=hidden)
    set(pcre2_objects $<TARGET_OBJECTS:pcre2-8-static>)
  endif()
endif()
if(REDPOLL_CLI)
  redpoll_headers(cli11 FOLDER CLI HEADER CLI.hpp SUBDIR include
    URL https://github.com/CLIUtils/CLI11/archive/refs/tags/v2.3.2.tar.gz
    SHA256 aac0ab42108131ac5d3344a9db0fdf25c4db652296641955720a4fbe52334e22)
  redpoll_headers(json FOLDER nlohmann HEADER json.hpp SUBDIR include
    URL https://github.com/nlohmann/json/releases/download/v3.11.3/json.tar.xz
    SHA256 d6c65aca6b1ed68e7a182f4757257b107ae403032760ed6ef121c9d55e81757d)
  # For .npz files. The decoders of images and sounds are not needed to build: see cli/shared_library.hpp.
  find_package(ZLIB REQUIRED)
endif()
