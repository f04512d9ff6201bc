# How each system's linker leaves out what is unused, and what a shared library exports.
if(APPLE)
  add_link_options(-Wl,-dead_strip)
else()
  add_link_options(-Wl,--gc-sections)
endif()

if(EMSCRIPTEN)
  # Below 2 GiB, an address is the same number whether it is read as signed or not.
  add_link_options(-sALLOW_MEMORY_GROWTH -sMAXIMUM_MEMORY=2GB -sSTACK_SIZE=4MB -sDEFAULT_PTHREAD_STACK_SIZE=512KB
                   -Wno-pthreads-mem-growth -Wno-version-check)
elseif(CMAKE_SYSTEM_NAME STREQUAL "Linux")
  # Packed relocations make the library 3% smaller. They need glibc 2.36.
  include(CheckCSourceCompiles)
  set(CMAKE_REQUIRED_LINK_OPTIONS -Wl,--fatal-warnings,-z,pack-relative-relocs)
  set(CMAKE_REQUIRED_QUIET ON)
  check_c_source_compiles("#include <features.h>\n_Static_assert(__GLIBC_PREREQ(2, 36), \"\");\nint main(void) {}"
                          REDPOLL_PACKS_RELOCATIONS)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
  if(REDPOLL_PACKS_RELOCATIONS)
    add_link_options(-Wl,-z,pack-relative-relocs)
  endif()
endif()

# The functions of the C API, in the order of their header.
set(c_header ${PROJECT_SOURCE_DIR}/include/redpoll/redpoll.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${c_header})
file(READ ${c_header} declarations)
string(REGEX MATCHALL "\nREDPOLL_API [^(]+" c_functions "${declarations}")
list(TRANSFORM c_functions REPLACE ".* " "")

# Names a DLL as Windows does, and has it export these functions alone.
function(redpoll_dll target)
  list(JOIN ARGN "\n  " names)
  set(exports ${CMAKE_CURRENT_BINARY_DIR}/${target}.def)
  file(GENERATE OUTPUT ${exports} CONTENT "EXPORTS\n  ${names}\n")
  target_sources(${target} PRIVATE ${exports})
  set_target_properties(${target} PROPERTIES PREFIX "")
endfunction()
