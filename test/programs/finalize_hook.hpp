#pragma once

#include <mpi.h>

#include <iostream>

/// Prints the string literal `line` when this process enters MPI_Finalize.
inline void print_at_finalize(const char* line) {
  // MPI_Finalize starts by deleting the attributes of MPI_COMM_SELF.
  const auto print = [](MPI_Comm, int, void* text, void*) {
    std::cout << static_cast<const char*>(text) << std::flush;
    return MPI_SUCCESS;
  };
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, print, &key, nullptr);
  MPI_Comm_set_attr(MPI_COMM_SELF, key, const_cast<char*>(line));
}
