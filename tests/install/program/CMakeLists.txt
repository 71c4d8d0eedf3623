cmake_minimum_required(VERSION 3.18)
project(program C)
find_package(hardy 0.1 REQUIRED)

add_executable(shared main.c)
target_link_libraries(shared PRIVATE hardy::hardy)
add_executable(static main.c)
target_link_libraries(static PRIVATE hardy::static)
