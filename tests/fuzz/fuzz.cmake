# The targets serve the replay of the corpus in every build, and libFuzzer where the library is instrumented for it.
add_library(fuzz_targets OBJECT fuzz/targets.c fuzz/models.c fuzz/training.c fuzz/others.c fuzz/mutations.c)
target_link_libraries(fuzz_targets PUBLIC hardy_testing)
target_link_libraries(fuzz.corpus PRIVATE fuzz_targets)

# Other builds only compile it, so that it cannot rot.
add_library(fuzz_entry OBJECT fuzz/fuzzer.c)
target_link_libraries(fuzz_entry PRIVATE hardy_testing)

if(HARDY_SANITIZE MATCHES "fuzzer-no-link")
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_entry fuzz_targets)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # fuzzer.c decides which of these end the run.
  target_compile_options(hardy_objects PRIVATE -fsanitize-recover=pointer-overflow)
  # Counting the branches of inner loops would cost most of the time, and tell nothing about a file.
  set_source_files_properties(../src/doctor/phrases.c DIRECTORY .. PROPERTIES COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  foreach(name fuzz_targets hardy_portable hardy_avx2 hardy_avx512 hardy_neon)
    if(TARGET ${name})
      target_compile_options(${name} PRIVATE -fno-sanitize=fuzzer-no-link -fsanitize-recover=pointer-overflow)
    endif()
  endforeach()
endif()
