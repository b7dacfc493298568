// gRPC stalls or aborts when it cannot have a thread, memory or a descriptor. So a process makes sure of them
// first, and fails with the limit's name.
#pragma once

namespace weft::launcher {

// Before gRPC starts. If a library aborts later on for want of these, the process says which, and exits
// with 1.
void make_room_for_grpc();

// Raises the limit of open files to the hard one, and throws unless so many more can be opened.
void make_room_for_files(int count);
// For a child, between fork and exec: gives it the limit that this process started with.
void restore_file_limit();

}  // namespace weft::launcher
