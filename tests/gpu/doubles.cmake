# Stand-ins for vendors' libraries, in doubles/ of the tests' build folder. They are slow enough without sanitizers.
function(hardy_double target name version)
  add_library(${target} SHARED ${ARGN})
  target_include_directories(${target} PRIVATE ../src)
  target_compile_options(${target} PRIVATE -O2 -fno-sanitize=all)
  target_link_options(${target} PRIVATE -fno-sanitize=all)
  target_link_libraries(${target} PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
                                             LIBRARY_OUTPUT_DIRECTORY doubles/${name})
endfunction()

file(GLOB driver_sources CONFIGURE_DEPENDS gpu/doubles/*.c)
list(FILTER driver_sources EXCLUDE REGEX "/(cudnn|opencl)\\.c$")
hardy_double(cuda_double cuda 1 ${driver_sources})
hardy_double(cudnn_double cudnn 9 gpu/doubles/cudnn.c)
target_link_libraries(cudnn_double PRIVATE cuda_double)
hardy_double(opencl_double OpenCL 1 gpu/doubles/opencl.c)

target_compile_definitions(gpu.cuda PRIVATE CUDA_DOUBLE="$<TARGET_FILE:cuda_double>")
add_dependencies(gpu.cuda cuda_double)
