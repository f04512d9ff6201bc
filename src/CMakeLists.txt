# What code inside the project compiles against.
add_library(redpoll_internal INTERFACE)
target_include_directories(redpoll_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(redpoll_internal INTERFACE deps::fmt Threads::Threads)

# The kernels, once for each instruction set. See backends/cpu/microkernels/simd.hpp.
file(GLOB kernel_sources CONFIGURE_DEPENDS backends/cpu/microkernels/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "dispatch\\.cpp$")
function(redpoll_kernels isa)
  add_library(redpoll_kernels_${isa} OBJECT ${kernel_sources})
  string(REGEX REPLACE "_.*" "" namespace ${isa})
  # Highway's assertions would need its compiled library.
  target_compile_definitions(redpoll_kernels_${isa} PRIVATE REDPOLL_TARGET=${namespace} HWY_IS_DEBUG_BUILD=0 ${ARGN})
  # Unrolled in full, the scalar kernels would take half as much room again.
  set(level $<IF:$<STREQUAL:${isa},portable>,-O2,-O3>)
  target_compile_options(redpoll_kernels_${isa} PRIVATE $<$<NOT:$<CONFIG:Debug>>:${level}> -fno-math-errno -ffp-contract=off)
  target_compile_options(redpoll_kernels_${isa} PRIVATE ${sanitized_kernel_options})
  target_link_libraries(redpoll_kernels_${isa} PRIVATE redpoll_internal deps::highway)
  # Parsing the intrinsics takes longer than compiling most of these files. They stay apart because some have options of
  # their own, and so that what is inlined in one does not depend on the others.
  set_target_properties(redpoll_kernels_${isa} PROPERTIES UNITY_BUILD OFF)
  target_precompile_headers(redpoll_kernels_${isa} PRIVATE
    <hwy/highway.h> <algorithm> <array> <cmath> <functional> <memory> <optional> <span> <string> <variant> <vector>)
  set(kernel_objects ${kernel_objects} $<TARGET_OBJECTS:redpoll_kernels_${isa}> PARENT_SCOPE)
endfunction()

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  set_source_files_properties(backends/cpu/microkernels/elementwise.cpp backends/cpu/microkernels/attention.cpp
                              PROPERTIES COMPILE_OPTIONS "-fschedule-insns;-fsched-pressure")
  # These are plain loops for the compiler to vectorize, and this keeps each to one vector loop and one scalar loop.
  set_source_files_properties(backends/cpu/microkernels/maps.cpp backends/cpu/microkernels/casts.cpp
                              backends/cpu/microkernels/library_math.cpp PROPERTIES
    COMPILE_OPTIONS "-O2;-fvect-cost-model=dynamic;--param=vect-epilogues-nomask=0;-fno-trapping-math")
  set_source_files_properties(backends/cpu/microkernels/gemm_wide.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=fast)
  # On Arm, g++ would load several steps' operands ahead, and spill a tile's sums to make room.
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
    set_source_files_properties(backends/cpu/microkernels/gemm_float.cpp backends/cpu/microkernels/gemm_integer.cpp
                                backends/cpu/microkernels/weight_formats.cpp backends/cpu/microkernels/gemm_unpacked.cpp
                                backends/cpu/microkernels/gemm_paired.cpp
                                PROPERTIES COMPILE_OPTIONS -fno-schedule-insns)
  endif()
endif()

redpoll_kernels(portable HWY_COMPILE_ONLY_SCALAR)
if(EMSCRIPTEN)
  # A browser refuses a whole module for one instruction that it lacks. So each program links the kernels that it wants.
  redpoll_kernels(wasm_simd HWY_COMPILE_ONLY_STATIC)
  redpoll_kernels(wasm_relaxed HWY_COMPILE_ONLY_STATIC)
  target_compile_options(redpoll_kernels_wasm_relaxed PRIVATE -mrelaxed-simd)
  unset(kernel_objects)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  redpoll_kernels(avx2 HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_AVX2)
  redpoll_kernels(avx512 HWY_COMPILE_ONLY_STATIC HWY_BASELINE_TARGETS=HWY_AVX3)
  # The AVX-512 intrinsics of g++ 12 pass an undefined vector on purpose, and then warn of it.
  target_compile_options(redpoll_kernels_avx512 PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-uninitialized>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  redpoll_kernels(neon HWY_COMPILE_ONLY_STATIC)
endif()

# Readers for the FlatBuffers formats: import/x/schema.fbs becomes "import/x/schema_generated.h".
file(GLOB schemas CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} import/*/*.fbs)
foreach(schema ${schemas})
  string(REGEX REPLACE "\\.fbs$" "_generated.h" reader ${PROJECT_BINARY_DIR}/generated/${schema})
  cmake_path(GET reader PARENT_PATH folder)
  # The object API makes a reader much longer. Only TFLite's importer uses it, to keep operators' options.
  # Both importers go by the tables' types to find fields that they do not know.
  set(extras "")
  if(schema MATCHES "/tflite/")
    set(extras --gen-object-api --reflect-types)
  elseif(schema MATCHES "/mnn/")
    set(extras --reflect-types)
  endif()
  add_custom_command(OUTPUT ${reader} DEPENDS ${schema}
    COMMAND ${REDPOLL_FLATC} --cpp --scoped-enums ${extras} --no-warnings -o ${folder}
            ${CMAKE_CURRENT_SOURCE_DIR}/${schema})
  list(APPEND readers ${reader})
endforeach()
add_custom_target(redpoll_readers DEPENDS ${readers})

# The whole engine, with its internals in reach of the command, the Python extension and the tests.
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS
  base/*.cpp ir/*.cpp ops/*.cpp import/*.cpp passes/*.cpp runtime/*.cpp backends/cpu/*.cpp api/*.cpp)
list(FILTER engine_sources EXCLUDE REGEX "backends/cpu/microkernels/")
if(NOT EMSCRIPTEN)
  file(GLOB gpu_sources CONFIGURE_DEPENDS backends/vulkan/*.cpp backends/vulkan/ops/*.cpp)
  list(APPEND engine_sources ${gpu_sources})
  set_property(SOURCE backends/vulkan/driver.cpp PROPERTY COMPILE_DEFINITIONS REDPOLL_LIBRARY_FOLDER="${CMAKE_INSTALL_LIBDIR}")
endif()

# Of the files that make system calls, each system takes its own.
set(system_files_Linux linux posix sysfs)
set(system_files_Darwin macos posix)
set(system_files_Emscripten emscripten posix)
set(system_files_Windows windows)
if(NOT system_files_${CMAKE_SYSTEM_NAME})
  message(FATAL_ERROR "Redpoll has no file in src/base/os for ${CMAKE_SYSTEM_NAME}")
endif()
list(FILTER engine_sources EXCLUDE REGEX "/base/os/")
foreach(file mapped_file ${system_files_${CMAKE_SYSTEM_NAME}})
  list(APPEND engine_sources base/os/${file}.cpp)
endforeach()

foreach(front_end ONNX TFLITE MNN GGUF)
  if(NOT REDPOLL_${front_end})
    string(TOLOWER ${front_end} folder)
    list(FILTER engine_sources EXCLUDE REGEX "/import/${folder}/")
    set_property(SOURCE import/import.cpp APPEND PROPERTY COMPILE_DEFINITIONS REDPOLL_WITHOUT_${front_end})
  endif()
endforeach()

set_source_files_properties(base/regex.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(pcre2_objects)
  list(APPEND engine_sources ${pcre2_objects})
  set_property(SOURCE base/regex.cpp PROPERTY INCLUDE_DIRECTORIES ${pcre2_BINARY_DIR})
elseif(REDPOLL_REGEX)
  # The members of PCRE2's archive that base/regex.cpp needs, as one object, so that libredpoll.a is whole too.
  set(pcre2_functions compile dfa_match get_error_message match_data_create set_match_limit)
  list(TRANSFORM pcre2_functions REPLACE ".+" "-Wl,--undefined=pcre2_\\0_8")
  # Nothing is compiled to machine code, so none is freed. That one call would bring in half of the archive.
  add_custom_command(OUTPUT pcre2.o DEPENDS ${REDPOLL_PCRE2}
    COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${pcre2_functions} -Wl,--wrap=_pcre2_jit_free_8 ${REDPOLL_PCRE2} -o pcre2.o)
  list(APPEND engine_sources ${CMAKE_CURRENT_BINARY_DIR}/pcre2.o)
  set_property(SOURCE base/regex.cpp PROPERTY INCLUDE_DIRECTORIES ${REDPOLL_PCRE2_INCLUDE})
else()
  set_property(SOURCE base/regex.cpp PROPERTY COMPILE_DEFINITIONS REDPOLL_WITHOUT_REGEX)
endif()

# Lowerings and rewrites are long lists of calls, each made once for a node, and the GPU's backend only describes work.
# Optimised for size, they take a third less room.
set(lowering_paths
  "import/([a-z]+/operators/|onnx/(decoder|ml)/|gguf/|graph_lowering|lookalikes)"
  "import/(tflite|mnn)/(custom|fields|unknown_fields|import|inputs|lower|net|operation|outline|parse|resizing|variables)"
  "ops/composite/" "backends/cpu/fusion/" "backends/vulkan/" "api/(devices|profile|onnxruntime_terms|source_record)")
list(JOIN lowering_paths "|" lowering_paths)
set(lowering_sources ${engine_sources})
list(FILTER lowering_sources INCLUDE REGEX "/(${lowering_paths})")
list(FILTER engine_sources EXCLUDE REGEX "/(${lowering_paths})")
add_library(redpoll_lowerings OBJECT ${lowering_sources})
target_compile_options(redpoll_lowerings PRIVATE $<$<CONFIG:Release>:-Os>)

add_library(redpoll_engine STATIC ${engine_sources} backends/cpu/microkernels/dispatch.cpp ${kernel_objects}
                                  $<TARGET_OBJECTS:redpoll_lowerings>)
set_target_properties(redpoll_engine PROPERTIES OUTPUT_NAME redpoll EXPORT_NAME archive)
target_link_libraries(redpoll_engine PRIVATE ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:synchronization>)
# Splitting each function's cold part off doubles its unwind tables, and padding before jumps gains nothing here.
target_compile_options(redpoll_engine PRIVATE
  "$<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition;-fno-align-jumps>")
foreach(target redpoll_engine redpoll_lowerings)
  target_link_libraries(${target} PUBLIC $<BUILD_INTERFACE:redpoll_internal>
                        PRIVATE $<BUILD_INTERFACE:deps::protozero> $<BUILD_INTERFACE:deps::flatbuffers>)
  target_include_directories(${target} SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/generated)
  # FlexBuffers' parsing of numbers from text would otherwise need the compiled FlatBuffers library.
  target_compile_definitions(${target} PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0 REDPOLL_VERSION="${PROJECT_VERSION}")
  add_dependencies(${target} redpoll_readers)
  redpoll_group_by_folder(${target})
  # Parsing these headers is half of the time that a file takes to compile.
  target_precompile_headers(${target} PRIVATE
    <algorithm> <array> <atomic> <bitset> <chrono> <cmath> <cstring> <deque> <filesystem> <functional> <list> <map>
    <memory> <mutex> <numeric> <optional> <set> <span> <string> <unordered_map> <variant> <vector>)
endforeach()

if(EMSCRIPTEN)
  return()
endif()

# libredpoll.so exports the public API alone.
add_library(redpoll SHARED)
add_library(Redpoll::redpoll ALIAS redpoll)
file(GENERATE OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp CONTENT "")
target_sources(redpoll PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
target_include_directories(redpoll PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(redpoll PUBLIC cxx_std_20)
if(WIN32)
  # Windows' compilers agree on C alone.
  target_link_libraries(redpoll PRIVATE redpoll_engine)
  redpoll_dll(redpoll ${c_functions})
elseif(APPLE)
  target_link_libraries(redpoll PRIVATE -Wl,-force_load,$<TARGET_FILE:redpoll_engine> redpoll_engine)
else()
  target_link_libraries(redpoll PRIVATE -Wl,--whole-archive redpoll_engine -Wl,--no-whole-archive)
  target_link_options(redpoll PRIVATE -Wl,--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
endif()
set_target_properties(redpoll PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0)

if(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  add_subdirectory(nnapi)
endif()
add_subdirectory(onnxruntime)
if(REDPOLL_VULKAN)
  add_subdirectory(backends/vulkan/plugin)
endif()

# libredpoll.a, with the public headers alone.
add_library(redpoll_static INTERFACE)
add_library(Redpoll::redpoll_static ALIAS redpoll_static)
target_include_directories(redpoll_static INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(redpoll_static INTERFACE cxx_std_20)
target_link_libraries(redpoll_static INTERFACE $<LINK_ONLY:redpoll_engine> $<INSTALL_INTERFACE:Threads::Threads>)
