cmake_minimum_required(VERSION 3.18)
project(poolhouse LANGUAGES C CXX)

set(POOLHOUSE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
set(KERNELS ${CMAKE_CURRENT_SOURCE_DIR}/core/poolhouse/_kernels)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(Threads REQUIRED)

set(CMAKE_C_STANDARD 11)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")

# Contraction would make instruction sets round differently. Unused vector lanes hold anything, so they may wrap.
add_compile_options(-ffp-contract=off -fwrapv -fno-math-errno -fno-strict-aliasing)
if(POOLHOUSE_SANITIZE)
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -fno-inline -DPH_SANITIZE")
  add_compile_options(-fsanitize=${POOLHOUSE_SANITIZE} -fno-sanitize-recover=all -g1)
  add_link_options(-fsanitize=${POOLHOUSE_SANITIZE})
endif()

function(add_cython_module name package folder)
  file(GLOB_RECURSE parts CONFIGURE_DEPENDS ${folder}/*.pyx ${folder}/*.pxi ${folder}/*.pxd)
  add_custom_command(
    OUTPUT ${name}.c
    COMMAND Python::Interpreter -m cython -3 --module-name ${package}.${name} -I ${folder}
            -X boundscheck=False,wraparound=False,cdivision=True,cpow=True,auto_pickle=False
            ${folder}/${name}.pyx -o ${name}.c
    DEPENDS ${parts}
    VERBATIM)
  python_add_library(${name} MODULE WITH_SOABI ${name}.c ${ARGN})
  string(REPLACE "." "/" destination ${package})
  install(TARGETS ${name} DESTINATION ${destination})
endfunction()

add_cython_module(scanner poolhouse_service._wire ${CMAKE_CURRENT_SOURCE_DIR}/service/poolhouse_service/_wire)
file(GLOB DRIVER_SOURCES CONFIGURE_DEPENDS ${KERNELS}/driver/*.c)
file(GLOB VECTOR_SOURCES CONFIGURE_DEPENDS ${KERNELS}/vector/*.cpp)
add_cython_module(compiled poolhouse._kernels ${KERNELS} ${DRIVER_SOURCES})
target_include_directories(compiled PRIVATE ${KERNELS})
target_compile_definitions(compiled PRIVATE NPY_NO_DEPRECATED_API=NPY_1_7_API_VERSION)
# Cython drops `const` from its own temporaries.
target_compile_options(compiled PRIVATE
  $<IF:$<C_COMPILER_ID:GNU>,-Wno-discarded-qualifiers,-Wno-incompatible-pointer-types-discards-qualifiers>)
target_link_libraries(compiled PRIVATE Python::NumPy Threads::Threads m)
set_target_properties(compiled PROPERTIES LINKER_LANGUAGE C)

set(KERNEL_OPTIONS -fno-exceptions -fno-rtti -Wall -Wextra -Wno-psabi)
add_library(portable OBJECT ${KERNELS}/gathering/walk.cpp ${KERNELS}/backward/unpool.cpp)
target_compile_options(portable PRIVATE ${KERNEL_OPTIONS})
target_link_libraries(compiled PRIVATE portable)

# Compile the vector kernels once for each instruction set. isa.c picks among them at run time.
function(add_instruction_set name)
  add_library(${name} OBJECT ${VECTOR_SOURCES})
  if(NOT name STREQUAL avx512)  # Memory limits these kernels, so those of AVX2 serve there too.
    target_sources(${name} PRIVATE ${KERNELS}/backward/gradient.cpp ${KERNELS}/summing/summing.cpp
                   ${KERNELS}/weighing/weighing.cpp)
  endif()
  if(name MATCHES "avx2|neon")
    target_sources(${name} PRIVATE ${KERNELS}/square/square.cpp)
  endif()
  target_compile_options(${name} PRIVATE -DPH_ISA=${name} ${KERNEL_OPTIONS} ${ARGN})
  target_link_libraries(compiled PRIVATE ${name})
endfunction()

add_instruction_set(baseline)
list(APPEND VECTOR_SOURCES ${KERNELS}/gathering/strips.cpp ${KERNELS}/gathering/deinterleave.cpp)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  add_instruction_set(avx2 -DPH_AVX2 -mavx2 -mfma -mf16c)
  # gcc 12 warns of the unused operand within its own AVX-512 intrinsics.
  add_instruction_set(avx512 -DPH_AVX512 -mfma -mf16c -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vbmi
                      -Wno-uninitialized $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
  add_instruction_set(neon -DPH_NEON)
endif()
