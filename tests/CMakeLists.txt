# Each tests/AREA/test_NAME.c becomes the CTest entry AREA.NAME, with access to the internals.
pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
add_library(hardy_testing STATIC ${support_sources} $<TARGET_OBJECTS:hardy_objects> ${micro_objects})
target_include_directories(hardy_testing PUBLIC ../include ../src .)
target_compile_definitions(hardy_testing PUBLIC HD_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_link_libraries(hardy_testing PUBLIC hardy_dependencies PkgConfig::CMOCKA)

file(GLOB test_sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
list(FILTER test_sources EXCLUDE REGEX "^support/")
foreach(source ${test_sources})
  string(REGEX REPLACE "^(.*)/test_(.*)\\.c$" "\\1.\\2" name ${source})
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE hardy_testing)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endforeach()

add_executable(sniper_chips conformance/sniper_chips.c)
target_link_libraries(sniper_chips PRIVATE hardy_testing)

add_test(NAME cli COMMAND sh -c "\"$(tools/find-python)\" -m pytest -q -p no:cacheprovider tests/cli"
         WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
set_tests_properties(cli PROPERTIES TIMEOUT 600 ENVIRONMENT "HARDY=$<TARGET_FILE:hardy_cli>;PYTHONDONTWRITEBYTECODE=1")

if(HARDY_PYTHON)
  add_test(NAME python COMMAND ${Python_EXECUTABLE} -m pytest -q -p no:cacheprovider tests/python
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(python PROPERTIES TIMEOUT 600 ENVIRONMENT
                       "PYTHONPATH=${PROJECT_BINARY_DIR}/python;HARDY=$<TARGET_FILE:hardy_cli>;PYTHONDONTWRITEBYTECODE=1")
endif()

include(gpu/doubles.cmake)
include(fuzz/fuzz.cmake)
