# The engine alone, with one set of micro-kernels that this processor may lack, and the tests of those kernels.
cmake_minimum_required(VERSION 3.18)
project(hardy_emulated LANGUAGES C)

set(root ${PROJECT_SOURCE_DIR}/../..)
list(APPEND patterns src/base/* src/tensor/* src/comm/* src/ops/* src/cpu/* src/graph/* src/sim/kernels
     src/sim/model tests/support/testing tests/support/operations)
list(TRANSFORM patterns REPLACE "(.+)" "${root}/\\1.c")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(FILTER sources EXCLUDE REGEX "/src/comm/mpi/")
add_library(engine OBJECT ${sources} no_gpu.c ${root}/src/sim/micro/advance.c)

string(TOUPPER ${SET} upper)
target_include_directories(engine PUBLIC . ${root}/include ${root}/src ${root}/tests)
target_compile_definitions(engine PUBLIC _GNU_SOURCE HD_VERSION_TEXT="0" ONLY_SET="${SET}" HD_MICRO_COMPACT
                           PRIVATE HD_HAVE_${upper} HD_EMULATE_${upper} HD_MICRO_${upper} HD_MICRO_SUFFIX=${SET})
target_compile_options(engine PUBLIC -std=c11 -O1 -ffp-contract=off -Wall -Wno-psabi -Wno-maybe-uninitialized)
target_link_libraries(engine PUBLIC -static -pthread m)

# The simulator's kernel is judged by the portable one.
add_library(portable OBJECT ${root}/src/sim/micro/advance.c)
target_compile_definitions(portable PRIVATE HD_MICRO_SUFFIX=portable)
target_link_libraries(portable PRIVATE engine)

add_executable(instruction_sets ${root}/tests/cpu/test_instruction_sets.c)
add_executable(sim_kernels ${root}/tests/sim/test_kernels.c)
target_link_libraries(instruction_sets PRIVATE engine portable)
target_link_libraries(sim_kernels PRIVATE engine portable)
