cmake_minimum_required(VERSION 3.16)
project(aioum_examples C)

find_package(aioum 0.1 REQUIRED)

add_executable(pay pay.c)
target_link_libraries(pay PRIVATE aioum::aioum)

add_executable(pay_static pay.c)
target_link_libraries(pay_static PRIVATE aioum::static)
