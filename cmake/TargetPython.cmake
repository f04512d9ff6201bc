# What find_package(Python) would give for REDPOLL_TARGET_PYTHON: the folder of a Python that may not run on this
# machine, with NumPy in it.
find_package(Python REQUIRED COMPONENTS Interpreter)

set(python ${REDPOLL_TARGET_PYTHON})
file(GLOB_RECURSE python_header ${python}/include/patchlevel.h)
file(STRINGS ${python_header} minor REGEX "define PY_MINOR_VERSION")
string(REGEX MATCH "[0-9]+" minor "${minor}")
cmake_path(GET python_header PARENT_PATH python_headers)
set(Python_VERSION 3.${minor})
set(Python_VERSION_MINOR ${minor})
set(Python_INCLUDE_DIRS ${python_headers})

foreach(part Module SABIModule NumPy)
  add_library(Python::${part} INTERFACE IMPORTED)
  target_include_directories(Python::${part} INTERFACE ${python_headers})
endforeach()

if(WIN32)
  target_include_directories(Python::NumPy INTERFACE ${python}/Lib/site-packages/numpy/_core/include)
  target_link_libraries(Python::Module INTERFACE ${python}/python3${minor}.dll)
  target_link_libraries(Python::SABIModule INTERFACE ${python}/python3.dll)
  foreach(part Module SABIModule)
    target_compile_definitions(Python::${part} INTERFACE MS_WIN64)  # Python's headers say so for MSVC alone.
  endforeach()
  set(SKBUILD_SOABI cp3${minor}-win_amd64)
  set(NB_SUFFIX .${SKBUILD_SOABI}.pyd)
  set(SKBUILD_SOSABI "")
else()
  target_include_directories(Python::NumPy INTERFACE ${python}/lib/python3.${minor}/site-packages/numpy/_core/include)
  set(SKBUILD_SOABI cpython-3${minor}-${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  set(SKBUILD_SOSABI abi3)
endif()
