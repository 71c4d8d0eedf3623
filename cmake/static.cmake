# libhardy.a holds one object, in which all but the public API is local, so no name of ours can clash with a user's.
file(CONFIGURE OUTPUT generated/installed_helpers.c CONTENT
     "#include \"base/helpers.h\"\nconst char *hd_installed_helpers = \"${CMAKE_INSTALL_FULL_LIBDIR}/hardy\";\n")
add_library(hardy_parts STATIC $<TARGET_OBJECTS:hardy_objects> ${micro_objects}
                               ${PROJECT_BINARY_DIR}/generated/installed_helpers.c)
target_include_directories(hardy_parts PRIVATE src)
set_target_properties(hardy_parts PROPERTIES ARCHIVE_OUTPUT_DIRECTORY generated)

# Where a distribution turns link-time optimisation on, GCC would otherwise leave no symbols to make local.
if(CMAKE_C_COMPILER_ID STREQUAL GNU)
  set(as_machine_code -flinker-output=nolto-rel)
endif()
add_custom_command(OUTPUT generated/hardy.o DEPENDS hardy_parts
                   COMMAND ${CMAKE_C_COMPILER} -r -nostdlib ${as_machine_code} -o generated/linked.o
                           -Wl,--whole-archive $<TARGET_FILE:hardy_parts> -Wl,--no-whole-archive
                   COMMAND ${CMAKE_OBJCOPY} --localize-hidden generated/linked.o generated/hardy.o
                   BYPRODUCTS generated/linked.o VERBATIM)
add_library(hardy_static STATIC ${PROJECT_BINARY_DIR}/generated/hardy.o)
set_target_properties(hardy_static PROPERTIES OUTPUT_NAME hardy LINKER_LANGUAGE C)
