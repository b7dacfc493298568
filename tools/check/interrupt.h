// Lets a check end in order when its job is cancelled: by Ctrl-C, a scheduler's time limit, or a lost
// terminal.
#pragma once

namespace weft::checking {

// From now on SIGINT, SIGTERM and SIGHUP are only noted. One that comes a second or more after the first is
// final. A rank that does not lead ends soon in any case, but not before rank 0 has heard the signal too, and
// so is not taken for lost.
void catch_interrupts(bool leads);

// The signal's number, or 0.
int interrupt_signal();

}  // namespace weft::checking
