# Embeds each src/**/NAME.cl as the program NAME: its text for OpenCL, and src/gpu/ptx/NAME.ptx for CUDA.
# Where that PTX is older than its source, clang makes a fresh one for this build; `make ptx` commits it.
file(GLOB_RECURSE gpu_sources CONFIGURE_DEPENDS src/*.cl)
file(GLOB gpu_ptx CONFIGURE_DEPENDS src/gpu/ptx/*.ptx)
find_program(HARDY_CLANG NAMES clang-14 clang DOC "Compiles kernels whose committed PTX is out of date")
include(cmake/kernel_text.cmake)

if(POLICY CMP0116)
  cmake_policy(SET CMP0116 NEW)
endif()

set(program_rows "")
foreach(source ${gpu_sources})
  get_filename_component(name ${source} NAME_WE)
  set(output ${PROJECT_BINARY_DIR}/generated/programs/${name}.c)
  set(ptx ${PROJECT_SOURCE_DIR}/src/gpu/ptx/${name}.ptx)
  if(NOT ptx IN_LIST gpu_ptx)
    set(ptx "")
  endif()
  if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.20)
    set(includes DEPFILE ${output}.d)
  else()
    hardy_kernel_text(${source} text included)
    set(includes DEPENDS ${included})
  endif()
  add_custom_command(OUTPUT ${output} ${includes} DEPENDS ${source} ${ptx} cmake/embed_program.cmake cmake/kernel_text.cmake
                     COMMAND ${CMAKE_COMMAND} -DSOURCE=${source} -DOUTPUT=${output} -DCLANG=${HARDY_CLANG}
                             -P ${PROJECT_SOURCE_DIR}/cmake/embed_program.cmake)
  target_sources(hardy_objects PRIVATE ${output})
  string(APPEND program_rows "HD_PROGRAM(${name})\n")
endforeach()
file(CONFIGURE OUTPUT generated/programs.def CONTENT "${program_rows}")
set_source_files_properties(src/gpu/programs.c PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/generated)
