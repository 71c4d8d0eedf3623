# Compiles src/cpu/micro and src/sim/micro once for each instruction set. The library picks one set at run time.
file(GLOB micro_sources CONFIGURE_DEPENDS src/cpu/micro/*.c src/sim/micro/*.c)
set(micro_objects "")
# These are plain loops for the compiler to vectorise. Neither option changes a result.
set_source_files_properties(src/cpu/micro/convert.c src/cpu/micro/wide.c PROPERTIES
                            COMPILE_OPTIONS "-ftree-vectorize;-fno-trapping-math")

function(hardy_instruction_set name)
  string(TOUPPER ${name} upper)
  add_library(hardy_${name} OBJECT ${micro_sources})
  target_include_directories(hardy_${name} PRIVATE include src)
  target_compile_definitions(hardy_${name} PRIVATE HD_MICRO_${upper} HD_MICRO_SUFFIX=${name})
  target_compile_options(hardy_${name} PRIVATE ${ARGN})
  if(HARDY_SANITIZE AND CMAKE_C_COMPILER_ID STREQUAL GNU)
    # Without its constants, GCC cannot tell which part of a tile is used.
    target_compile_options(hardy_${name} PRIVATE -Wno-maybe-uninitialized)
  endif()
  target_compile_definitions(hardy_objects PRIVATE HD_HAVE_${upper}=1)
  set(micro_objects ${micro_objects} $<TARGET_OBJECTS:hardy_${name}> PARENT_SCOPE)
endfunction()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  # Without PREFETCHW, a line that another core holds is fetched as shared, and the store must then wait to own it.
  # The few processors that have AVX2 and lack it pass over it.
  hardy_instruction_set(avx2 -mavx2 -mfma -mprfchw)
  hardy_instruction_set(avx512 -mavx2 -mfma -mprfchw -mavx512f -mavx512dq -mavx512bw -mavx512vl)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  hardy_instruction_set(neon)
endif()
hardy_instruction_set(portable)
