// Keeps the caller's floating-point modes out of a fold.
#pragma once

#include <cstdint>

namespace weft::host {

// Rounds to nearest and keeps denormals while it lives, whatever the application has chosen. Merely loading a
// library built with -ffast-math makes a process flush denormals. <cfenv> has no word for that.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() : saved_(read()) {
    if (saved_ & kModeBits) write(saved_ & ~kModeBits);
  }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;
  ~DefaultFloatEnvironment() {
    if (saved_ & kModeBits) write(saved_);
  }

#if defined(__x86_64__)
  static constexpr uint64_t kModeBits = 0xe040;  // MXCSR: flush to zero, rounding, denormals are zero
  static uint64_t read() { return __builtin_ia32_stmxcsr(); }
  static void write(uint64_t value) { __builtin_ia32_ldmxcsr(static_cast<uint32_t>(value)); }
#elif defined(__aarch64__)
  static constexpr uint64_t kModeBits = 0x1c00000;  // FPCR: flush to zero, rounding
  static uint64_t read() {
    uint64_t value = 0;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void write(uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value) : "memory"); }
#else
#error "Weft runs on x86-64 and AArch64"
#endif

 private:
  uint64_t saved_;
};

}  // namespace weft::host
