# The library runs this, from its own folder, to load vendors' libraries. A sanitizer would hide how they crash.
add_executable(hardy_probe src/gpu/prober/main.c src/gpu/prober/convolution.c src/gpu/cudnn/calls.c)
target_include_directories(hardy_probe PRIVATE include src)
target_compile_options(hardy_probe PRIVATE -fno-sanitize=all)
target_link_options(hardy_probe PRIVATE -fno-sanitize=all)
target_link_libraries(hardy_probe PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(hardy_probe PROPERTIES OUTPUT_NAME hardy-probe)
