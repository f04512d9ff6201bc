if(REDPOLL_TARGET_PYTHON)
  include(${PROJECT_SOURCE_DIR}/cmake/TargetPython.cmake)
else()
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
endif()
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED NO_CMAKE_FIND_ROOT_PATH)

# The stable ABI is used for a target Python from 3.12 on. Before that it lacks functions that nanobind needs.
nanobind_add_module(_native STABLE_ABI NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS native.cpp arrays.cpp gguf.cpp
                    interpreter.cpp language.cpp operators.cpp)
target_link_libraries(_native PRIVATE redpoll_engine Python::NumPy)
if(NOT REDPOLL_GGUF)
  set_source_files_properties(gguf.cpp PROPERTIES COMPILE_DEFINITIONS REDPOLL_WITHOUT_GGUF)
endif()
# As a program of its own, the command would put one more copy of the engine into a wheel.
if(REDPOLL_CLI)
  target_link_libraries(_native PRIVATE redpoll_command)
  set_source_files_properties(native.cpp PROPERTIES COMPILE_DEFINITIONS REDPOLL_WITH_COMMAND)
endif()
if(NOT APPLE)
  target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL)
endif()

install(TARGETS _native LIBRARY DESTINATION redpoll COMPONENT python EXCLUDE_FROM_ALL)
if(REDPOLL_VULKAN)
  add_dependencies(_native redpoll_vulkan)
  install(TARGETS redpoll_vulkan LIBRARY DESTINATION redpoll COMPONENT python EXCLUDE_FROM_ALL)
endif()
install(DIRECTORY redpoll DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)

if(SKBUILD)
  # A wheel holds no links, so each drop-in library has the one name that loaders ask for.
  foreach(library neuralnetworks redpoll_onnxruntime)
    if(TARGET ${library})
      add_dependencies(_native ${library})
      install(TARGETS ${library} LIBRARY DESTINATION redpoll/lib COMPONENT python NAMELINK_SKIP
                                 RUNTIME DESTINATION redpoll/lib COMPONENT python)
    endif()
  endforeach()
  if(REDPOLL_NOTICES)
    install(FILES ${REDPOLL_NOTICES} DESTINATION ${SKBUILD_METADATA_DIR}/licenses COMPONENT python)
  endif()
elseif(REDPOLL_CLI)
  # The program `redpoll` runs the script of this name beside it for `redpoll chat`. In an installation, pip writes it.
  file(GENERATE OUTPUT $<TARGET_FILE_DIR:redpoll_cli>/redpoll-chat
       CONTENT "#!${Python_EXECUTABLE}\nfrom redpoll._text.chat import main\nraise SystemExit(main())\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()
