# For a borrowed GPU machine that has a compiler and CMake and nothing else: the engine, the ONNX reader and the
# self-test, as the one program bench/gpu_engine.c. The linker drops whatever would need another library.
find_package(Threads REQUIRED)
set(patterns base/* tensor/* comm/* ops/* cpu/* gpu/* graph/* formats/onnx/* formats/protobuf/*
             formats/hdf5/* sim/* doctor/self_test/*)
list(TRANSFORM patterns REPLACE "(.+)" "src/\\1.c")
file(GLOB_RECURSE engine_sources CONFIGURE_DEPENDS ${patterns})
list(FILTER engine_sources EXCLUDE REGEX "/src/(comm/mpi|cpu/micro|sim/micro|gpu/prober)/")

add_compile_options(-ffunction-sections -fdata-sections)
add_library(hardy_objects OBJECT ${engine_sources})
target_include_directories(hardy_objects PUBLIC include src)
target_compile_definitions(hardy_objects PRIVATE HD_VERSION_TEXT="${PROJECT_VERSION}")
file(GLOB hdf5_sources src/formats/hdf5/*.c) # which the simulator's recorder calls
set_source_files_properties(${hdf5_sources} PROPERTIES COMPILE_DEFINITIONS HD_HAVE_HDF5=0)
include(cmake/micro_kernels.cmake)
include(cmake/gpu_programs.cmake)
include(cmake/prober.cmake)

add_executable(gpu_engine bench/gpu_engine.c ${micro_objects})
target_link_libraries(gpu_engine PRIVATE hardy_objects Threads::Threads m ${CMAKE_DL_LIBS} -Wl,--gc-sections)
