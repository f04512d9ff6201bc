# What the toolchains of ports.mk share. It installs their compilers and libraries in this folder.
cmake_path(SET tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.venv)
set(FETCHCONTENT_SOURCE_DIR_PCRE2 ${tools}/pcre2 CACHE PATH "")

# Each binary holds its own C++ runtime. A static library would need that very one, so none is installed.
set(REDPOLL_HOLDS_RUNTIME ON)

set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)

function(redpoll_link_flags flags)
  foreach(kind EXE SHARED MODULE)
    set(CMAKE_${kind}_LINKER_FLAGS_INIT ${flags} PARENT_SCOPE)
  endforeach()
endfunction()
