find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS native.cpp arrays.cpp gguf.cpp interpreter.cpp
                    language.cpp operators.cpp)
target_link_libraries(_native PRIVATE redpoll_engine Python::NumPy)
if(NOT REDPOLL_GGUF)
  set_source_files_properties(gguf.cpp PROPERTIES COMPILE_DEFINITIONS REDPOLL_WITHOUT_GGUF)
endif()
target_link_options(_native PRIVATE -Wl,--exclude-libs,ALL)

install(TARGETS _native LIBRARY DESTINATION redpoll COMPONENT python EXCLUDE_FROM_ALL)
install(DIRECTORY redpoll DESTINATION . COMPONENT python EXCLUDE_FROM_ALL PATTERN __pycache__ EXCLUDE)

# `redpoll chat` runs the script of this name beside it. In an installation, pip writes it.
if(REDPOLL_CLI AND NOT SKBUILD)
  file(GENERATE OUTPUT $<TARGET_FILE_DIR:redpoll_cli>/redpoll-chat
       CONTENT "#!${Python_EXECUTABLE}\nfrom redpoll._text.chat import main\nraise SystemExit(main())\n"
       FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
endif()
