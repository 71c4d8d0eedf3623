# The Python package. Its extension links the shared library, so it can reach the public API alone.
find_package(Python 3.9 REQUIRED COMPONENTS Interpreter Development.Module NumPy)

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.c)
Python_add_library(hardy_python MODULE WITH_SOABI ${native_sources})
# Debian links its own NumPy's headers in among Python's, where they would hide those of the NumPy that was found.
target_include_directories(hardy_python SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_libraries(hardy_python PRIVATE hardy Python::NumPy Threads::Threads)
set_target_properties(hardy_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY python/hardy)

if(NOT SKBUILD)
  # With links to the sources, PYTHONPATH=BUILD/python imports the package as it is being edited.
  file(GLOB package_entries CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} python/hardy/*)
  list(FILTER package_entries EXCLUDE REGEX "__pycache__")
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/python/hardy)
  foreach(entry ${package_entries})
    file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${PROJECT_BINARY_DIR}/${entry} SYMBOLIC)
  endforeach()
endif()
